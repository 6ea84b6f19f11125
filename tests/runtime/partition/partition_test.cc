#include "runtime/partition/partition.h"

#include <algorithm>
#include <random>

#include "ops/verifier.h"
#include "support/make_error.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

// A device that lacks Sin, Cos and If.
PartitionOptions Chip(size_t min_nodes = 1) {
  return {"chip",
          [](const Node& node) {
            return node.Is("Sin") || node.Is("Cos") || node.Is("If") ? Verdict::No("not listed")
                                                                     : Verdict(true);
          },
          min_nodes};
}

// Returns the number of rewrites.
uint64_t Split(Model& model, const PartitionOptions& options) {
  Rewriter rewriter(model);
  ApplyPartitioning(Partition(model.graph(), options), model.graph(), rewriter);
  rewriter.Finish();
  Verify(model);
  return rewriter.count();
}

// "[a b] c [d]": the device's parts are in brackets.
std::string Parts(std::string_view text, const PartitionOptions& options = Chip()) {
  const std::unique_ptr<Model> model = Parse(text);
  Split(*model, options);
  CHECK(Split(*model, options) == 0);
  std::string parts;
  for (const Part& part : PartsOf(model->graph())) {
    std::string names;
    for (const Node* node : part.nodes) names += (names.empty() ? "" : " ") + node->source_name();
    parts += (parts.empty() ? "" : " ") + (part.on_device ? "[" + names + "]" : names);
  }
  return parts;
}

TEST_CASE("a path through the host splits the device's nodes, though they are neighbours") {
  CHECK(Parts("g (float[8] x) => (y) { a = Relu(x) b = Sin(a) y = Add(a, b) }") == "[a] b [y]");
}

TEST_CASE("parallel branches share their parts") {
  CHECK(Parts(R"(g (float[8] x) => (y) {
    a = Relu(x) b = Sin(a) c = Neg(b) d = Abs(x) e = Cos(d) f = Neg(e) y = Add(c, f) })") ==
        "[a d] b e [c f y]");
}

TEST_CASE("the host starts if that saves the device a part") {
  CHECK(Parts("g (float[8] x) => (y) { a = Relu(x) b = Sin(x) y = Add(a, b) }") == "b [a y]");
}

TEST_CASE("a branch that could be in either part is cut where it is narrowest") {
  CHECK(Parts(R"(g (float[8] x, float[1] narrow, float[64,8] wide) => (y)
    <int64[2] size = {64, 8}> {
    a = Relu(x) b = Sin(a)
    grown = Expand(narrow, size) still_grown = Neg(grown)
    mixed = Mul(wide, a) shrunk = ReduceMax(mixed)
    y = Sum(b, still_grown, shrunk) })") == "[a mixed shrunk] b [grown still_grown y]");
}

TEST_CASE("a light node goes to the host if it would send more than it is sent") {
  const std::unique_ptr<Model> model = Parse(R"(g (float[1] x) => (y) <int64[1] size = {4096}> {
    a = Relu(x) grown = Expand(a, size) y = Sin(grown) })");
  Split(*model, Chip());
  CHECK(model->graph().first()->placement() == "chip");
  CHECK(WhyOnHost(*model->graph().first()->next()) ==
        "fewer bytes cross to the device with it there");
  CHECK(WhyOnHost(*model->graph().last()) == "not listed");
}

TEST_CASE("a small part goes to the host, unless it is heavy or the whole graph") {
  CHECK(Parts("g (float[8,8] x) => (y) { a = Sin(x) b = Relu(a) c = Neg(b) y = Cos(c) }",
              Chip(3)) == "a b c y");
  CHECK(Parts("g (float[8,8] x) => (y) { a = Sin(x) b = Relu(a) c = Neg(b) y = Cos(c) }",
              Chip(2)) == "a [b c] y");
  CHECK(Parts("g (float[8,8] x) => (y) { a = Sin(x) b = MatMul(a, a) y = Cos(b) }", Chip(3)) ==
        "a [b] y");
  CHECK(Parts("g (float[8,8] x) => (y) { y = Relu(x) }", Chip(3)) == "[y]");
}

TEST_CASE("a pinned node stays on the host, and an unknown one is named") {
  constexpr std::string_view kChain =
      "g (float[8] x) => (y) { first = Relu(x) second = Neg(first) y = Abs(second) }";
  PartitionOptions options = Chip();
  options.host_nodes = {"second"};
  CHECK(Parts(kChain, options) == "[first] second [y]");
  options.host_nodes = {"secnd"};
  CHECK_ERROR(Parts(kChain, options), "'second'");
}

TEST_CASE("a value that a branch captures is a dependency") {
  CHECK(Parts(R"(g (float[8] x, bool c) => (y) { a = Relu(x)
    b = If(c) <then_branch = t () => (float[8] p) { p = Neg(a) }, else_branch = e () => (float[8] q) { q = Abs(x) }>
    y = Neg(b) })") == "[a] b [y]");
}

TEST_CASE("a free node ends no part") {
  PartitionOptions options = Chip();
  options.is_free = [](const Node& node) { return node.Is("Cos"); };
  CHECK(Parts("g (float[8] x) => (y) { a = Relu(x) b = Cos(a) c = Neg(b) y = Sin(c) }", options) ==
        "[a b c] y");
}

// A path that enters the device k times needs k parts there, whatever the partitioner does.
TEST_CASE("random graphs get no more device parts than their worst path needs") {
  std::mt19937 random(7);
  for (int trial = 0; trial < 200; ++trial) {
    std::string body = "v0 = Relu(x)\n", outputs = "v0";
    std::vector<bool> on_device = {true};
    std::vector<size_t> entries = {1};
    for (size_t node = 1; node < 24; ++node) {
      const size_t a = random() % node, b = random() % node;
      const bool device = random() % 3 != 0;
      body += device ? Format("v{} = MatMul(v{}, v{})\n", node, a, b)
                     : Format("v{} = Sin(v{})\n", node, a);
      outputs += Format(", v{}", node);
      const auto through = [&](size_t from) { return entries[from] + (on_device[from] ? 0 : 1); };
      entries.push_back(device ? std::max(through(a), through(b)) : entries[a]);
      on_device.push_back(device);
    }
    const std::string parts = Parts(Format("g (float[2,2] x) => ({}) {{ {} }}", outputs, body));
    CHECK(std::ranges::count(parts, '[') == std::ranges::max(entries));
  }
}

}  // namespace
}  // namespace tenon::testing
