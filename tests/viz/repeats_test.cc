#include "viz/repeats.h"

#include "support/make_error.h"
#include "tests/harness/harness.h"
#include "viz/dot.h"

namespace tenon::testing {
namespace {

// After an Abs, layers of three nodes. Each reads a cache and gives one. One may be wired
// otherwise.
std::unique_ptr<Model> Decoder(int layers, int odd_one = -1) {
  std::string inputs, outputs, nodes;
  for (int i = 0; i < layers; ++i) {
    inputs += Format(", float[2] past{}", i);
    outputs += Format(", present{}", i);
    nodes += Format(" present{0} = Sub(h{0}, past{0}) e{0} = Exp({2}{0}) h{1} = Div(e{0}, x)", i,
                    i + 1, i == odd_one ? "h" : "present");
  }
  return Parse(
      Format("g (float[2] x{}) => (h{}{}) {{ h0 = Abs(x){} }}", inputs, layers, outputs, nodes));
}

std::vector<Repeat> RepeatsOf(const Model& model) {
  std::vector<const Node*> nodes;
  for (const Node& node : model.graph().nodes()) nodes.push_back(&node);
  return FindRepeats(nodes, UINT64_MAX);
}

TEST_CASE("like layers are found, and one that is wired otherwise parts them") {
  CHECK(RepeatsOf(*Decoder(100)) == std::vector<Repeat>{{1, 3, 100}});
  CHECK(RepeatsOf(*Decoder(20, 10)) == std::vector<Repeat>{{1, 3, 10}, {33, 3, 9}});
  CHECK(RepeatsOf(*Decoder(2)).empty());
}

TEST_CASE("one box stands for the other layers, with their inputs and outputs") {
  const std::string dot = ToDot(*Decoder(100), {.folds = true});
  for (const char* text : {"1 of 100 alike", "99 more alike, 297 nodes", "<h100>", "<present0>",
                           "inputs (99): past1 … past99", "outputs (99): present1 … present99"})
    CHECK(dot.find(text) != std::string::npos);
  CHECK(dot.find("past50") == std::string::npos);
  CHECK(dot.find("present50") == std::string::npos);
  CHECK(ToDot(*Decoder(100)).find("past50") != std::string::npos);
}

}  // namespace
}  // namespace tenon::testing
