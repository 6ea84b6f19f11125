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

}  // namespace
}  // namespace tenon::testing
