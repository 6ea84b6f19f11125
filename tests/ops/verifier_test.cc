#include "ops/verifier.h"

#include "rewrite/rewriter.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

constexpr std::string_view kChain =
    "g (float[2] x, int64[2] i) => (float[2] y) { a = Relu(x)  y = Neg(a) }";

TEST_CASE("the builder refuses a malformed node, and adds nothing") {
  const auto model = Parse(kChain);
  GraphBuilder builder(model->graph());
  Value* x = model->graph().inputs()[0];
  CHECK_ERROR(builder.Emit("Rellu", {x}), "Did you mean 'Relu'?");
  CHECK_ERROR(builder.Emit("Add", {x}), "has 1 operands, but takes 2");
  CHECK_ERROR(builder.Emit("Elu", {x}, {{"alfa", 1.0}}), "Did you mean 'alpha'?");
  CHECK_ERROR(builder.Emit("Elu", {x}, {{"alpha", 1}}), "is an integer, but should be a float");
  CHECK_ERROR(builder.Emit("Add", {x, model->graph().inputs()[1]}), "float32 and int64");
  CHECK(model->graph().node_count() == 2);
  CHECK(x->use_count() == 1);
}

TEST_CASE("the verifier names a node that reads a later one") {
  const auto model = Parse(kChain);
  Graph& graph = model->graph();
  Rewriter rewriter(*model);
  rewriter.Rewrite(*graph.last(), [&] { rewriter.MoveBefore(*graph.last(), *graph.first()); });
  CHECK_ERROR(Verify(*model), "Neg 'y': it reads 'a', which is not defined before it");
}

TEST_CASE("the verifier names a node whose recorded type is wrong") {
  const auto model = Parse(kChain);
  Graph& graph = model->graph();
  Rewriter rewriter(*model);
  rewriter.Rewrite(*graph.last(), [&] { rewriter.SetInput(*graph.last(), 0, graph.inputs()[1]); });
  CHECK_ERROR(Verify(*model), "recorded as float32[2], but its operands make it int64[2]");
}

TEST_CASE("a malformed node is refused in a nested graph too, where an ill-typed one is not") {
  const auto model = Parse(kChain);
  GraphBuilder outer(model->graph());
  const std::unique_ptr<Graph> body = outer.NewBody("body");
  GraphBuilder builder(*body);
  Value* x = builder.AddInput("x", Type::OfTensor(DType::kFloat32, Dims{2}));
  Value* flag = builder.AddInput("flag", Type::OfTensor(DType::kBool, Dims{}));
  CHECK(ToString(builder.Emit("Add", {x, flag})->type()) == "?");
  CHECK_ERROR(builder.Emit("Max", {x, nullptr, x}), "operand 1 is missing");
  CHECK_ERROR(builder.Emit("Concat", {x, nullptr, x}, {{"axis", 0}}), "operand 1 is missing");
  CHECK_ERROR(builder.Emit("Loop", {nullptr, flag, x}), "the nested graph 'body' is missing");

  const auto emit_if = [&] {
    NodeSpec spec{.op = &Ops()->Get("If"), .inputs = {flag}};
    spec.bodies.push_back(builder.NewBody("then_branch"));
    spec.bodies.push_back(builder.NewBody("else_branch"));
    builder.EmitNode(std::move(spec));
  };
  CHECK_ERROR(emit_if(), "then_branch must have 0 inputs and 1 outputs, not 0 and 0");
}

TEST_CASE("a rank cannot double from node to node without end") {
  Model model(Ops());
  GraphBuilder builder(model.graph());
  Value* x = builder.AddInput("x", Type::OfTensor(DType::kInt64, Dims(2, 1)));
  for (int i = 0; i < 5; ++i) x = builder.Emit("Gather", {x, x});
  CHECK(x->rank() == 33);
  CHECK_ERROR(builder.Emit("Gather", {x, x}), "a tensor has 65 axes");
}

}  // namespace
}  // namespace tenon::testing
