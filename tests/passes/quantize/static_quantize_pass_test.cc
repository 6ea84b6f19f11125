#include <llvm/ADT/STLExtras.h>

#include "ir/walk.h"
#include "tests/passes/quantize/calibrated_run.h"

namespace tenon::testing {
namespace {

std::string Convolutions(const std::string& body) {
  return Format(
      "g (float[1,4,6,6] x, float[4,4,3,3] w, float[4,4,1,1] v, float[4] b) => (float[1,?,?,?] y)"
      " {{ {} }}",
      body);
}

constexpr const char* kBlock = R"(
    a = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Relu(a) c = Conv(r, v) s = Add(c, r) t = Relu(s)
    p = MaxPool<kernel_shape = [2, 2]>(t) d = Conv(p, v) y = Tanh(d))";

TEST_CASE("a residual block stays in 8 bits from its first layer to its last") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions(kBlock), kWeights);
  CHECK(run.GoldenDiff("block") == "");
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("the CPU's form adds a residual to the exact sum, and ends in floats") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions(kBlock), kWeights, {.target = "cpu"});
  CHECK(run.GoldenDiff("block_for_cpu") == "");
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("no two neighbouring weights can saturate a 16-bit sum") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions("y = Conv(x, w)"), {Positive("w"), "v", "b"});
  const std::vector<Node*> nodes = AllNodes(run.model().graph());
  const Node* conv = *llvm::find_if(nodes, [](const Node* node) { return node->Is("Conv"); });
  const Ints levels = conv->input(1)->producer()->input(0)->constant()->ToInts();
  int64_t largest = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (i / 9 % 2 == 0) largest = std::max(largest, levels[i] + levels[i + 9]);
  }
  CHECK(largest > 120);
  CHECK(255 * largest <= INT16_MAX);
}

TEST_CASE("a bias that dwarfs the weights still fits int32") {
  const Calibrated data({1, 4, 6, 6});
  const PassRun run = data.Run(kStatic, Convolutions("y = Conv(x, w, b)"),
                               {{"w", -1e-9, 1e-9}, "v", Positive("b")});
  CHECK(run.Mismatch({}, data.feeds, 0.01, 0) == "");
}

TEST_CASE("the refusals of static quantising") {
  CHECK(MissOfListed(kStatic) == "not_listed");
  CHECK(MissOfTransposed(kStatic) == "plain_layer");
  CHECK(MissOfConvTranspose(kStatic) == "target_has_kernel");
  CHECK(MissOfInfinite(kStatic) == "finite_weights");
  CHECK(MissBeforeFloor(kStatic) == "not_magnified");
  CHECK(MissOverBudget(kStatic) == "within_budget");
  CHECK(Calibrated({512, 256}).Run(kStatic, kThinProduct, {"w"}).MissedAt("y") == "faster");
  CHECK(MissOfProduct(kStatic, kNestedProducts) == "calibrated");
}

TEST_CASE("all_layers takes a layer that int8 would slow") {
  const PassSetup setup = {.options = {{"all_layers", true}}};
  CHECK(!Calibrated({512, 256}).Run(kStatic, kThinProduct, {"w"}, setup).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
