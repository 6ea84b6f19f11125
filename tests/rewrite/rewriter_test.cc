#include "rewrite/rewriter.h"

#include "ir/printer.h"
#include "ops/verifier.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kChain = R"(g (float[2] x) => (float[2] y) {
  k = Constant<value = float[1] {2}>()  a = Mul(x, k)  b = Relu(a)  y = Neg(b) })";

TEST_CASE("a replacement inherits names, erases what it frees and knows its origins") {
  const auto model = Parse(kChain);
  Graph& graph = model->graph();
  Rewriter rewriter(*model);
  CHECK(rewriter.Replace(*graph.last()->previous(),
                         [&] { return Values{rewriter.Emit("Abs", graph.inputs())}; }));
  rewriter.Finish();
  Verify(*model);
  CHECK(graph.node_count() == 2);
  CHECK(model->Constants().empty());
  CHECK(graph.first()->output()->name() == "b");
  CHECK(graph.first()->source_name() == "b");
  CHECK(graph.first()->origins() == std::vector<std::string>{"b", "a"});
  CHECK(rewriter.count() == 1);
}

TEST_CASE("an output keeps its name whatever flows through it") {
  const auto model = Parse(kChain);
  Rewriter(*model).Replace(*model->graph().last(), model->graph().inputs()[0]);
  CHECK(Print(*model) == "graph g {\n  input x: float32[2]\n  output x as y\n}\n");
}

TEST_CASE("a value can be replaced by something made from it") {
  const auto model = Parse(kChain);
  Node& last = *model->graph().last();
  Rewriter rewriter(*model);
  rewriter.Rewrite(last, [&] {
    rewriter.ReplaceAllUses(*last.input(0), *rewriter.Emit("Identity", {last.input(0)}));
  });
  Verify(*model);
  CHECK(last.input(0)->ProducedBy("Identity")->input(0)->ProducedBy("Relu"));
}

TEST_CASE(
    "a closed gate, an edit outside a rewrite and a wrong type all leave the graph as it was") {
  const auto model = Parse(kChain);
  const std::string before = Print(*model);
  Node& last = *model->graph().last();
  CHECK_FALSE(Rewriter(*model, [](const Node&) { return false; }).Replace(last, last.input(0)));
  Rewriter rewriter(*model);
  CHECK_ERROR(rewriter.Emit("Abs", {last.input(0)}), "(PreconditionNotMet)");
  CHECK_ERROR(
      rewriter.Replace(last, [&] { return Values{rewriter.Emit("Shape", {last.input(0)})}; }),
      "is float32[2], so it cannot be replaced by a int64[1]");
  CHECK(Print(*model) == before);
}

TEST_CASE("what a rewrite reveals reaches the types after it") {
  const auto model = Parse(
      "g (float[6] x, int64[2] s) => (float[?,?] y) { t = Abs(s)  r = Reshape(x, t)  y = Neg(r) }");
  Rewriter rewriter(*model);
  rewriter.Replace(*model->graph().first(), [&] { return Values{rewriter.IntList({2, 3})}; });
  rewriter.Finish();
  CHECK(ToString(model->graph().outputs()[0]->type()) == "float32[2, 3]");
}

TEST_CASE("order holds through many insertions at one place") {
  const auto model = Parse(kChain);
  Rewriter rewriter(*model);
  Node& first = *model->graph().first();
  for (int i = 0; i < 200; ++i) {
    Node& reader = *model->graph().first();
    rewriter.Rewrite(
        reader, [&] { rewriter.SetInput(reader, 0, rewriter.Emit("Neg", {reader.input(0)})); });
    REQUIRE(model->graph().first()->IsBefore(reader));
    REQUIRE_FALSE(first.IsBefore(reader));
  }
}

}  // namespace
}  // namespace tenon::testing
