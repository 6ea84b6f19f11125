#include "ops/recurrent/decoder_ops.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "ops/expr.h"
#include "ops/rule_checks.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void AdditiveScoresRule(TypeContext& context) {
  const DType dtype = SharedFloatType(context, {0, 1, 2});
  Dims shape = ShapeOfRank(context.In(0), 3, "the keys");
  const Dims query = ShapeOfRank(context.In(1), 3, "the queries");
  const Dims weights = ShapeOfRank(context.In(2), 2, "the weights");
  MergeDims(shape[2], query[2], "the depths of keys and queries");
  MergeDims(shape[2], weights[0], "the depths of keys and weights");
  shape = *BroadcastShapes(shape, query);
  shape[2] = MergeDims(weights[1], 1, "the weights' columns and one");
  context.SetTensor(0, dtype, shape);
}

Values DecomposeAdditiveScores(GraphBuilder& builder, const Node& node) {
  Value* energy = builder.Emit("Tanh", {builder.Emit("Add", {node.input(0), node.input(1)})});
  return {builder.Emit("MatMul", {energy, node.input(2)})};
}

void AttentionPoolRule(TypeContext& context) {
  const DType dtype = SharedFloatType(context, {0, 1});
  const Type& scores = context.In(0);
  Dims shape = ShapeOfRank(context.In(1), 3, "the values");
  if (scores.HasRank()) {
    const auto axis =
        scores.shape->begin() + NormalizeAxis(context.node().Int("axis"), scores.rank());
    shape[0] = MergeDims(shape[0], Product({scores.shape->begin(), axis}), "the batch sizes");
    MergeDims(shape[1], *axis, "the lengths of values and scores");
    MergeDims(Product({axis + 1, scores.shape->end()}), 1, "the scores per position and one");
  }
  shape[1] = 1;
  context.SetTensor(0, dtype, shape);
}

Values DecomposeAttentionPool(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const Expr scores = e.Use(node.input(0));
  const int64_t axis = node.input(0)->rank() < 0 ? node.Int("axis") : scores.Axis(node.Int("axis"));
  const Expr rows = scores.Apply("Flatten", {}, {{"axis", axis}});
  const Expr weights = rows.Apply("Softmax", {}, {{"axis", 1}}).Unsqueeze({1});
  return {weights.Apply("MatMul", {e.Use(node.input(1))}).value()};
}

void LstmCellRule(TypeContext& context) {
  constexpr std::string_view kGates = "iofc";
  const std::string& order = context.node().String("order");
  if (!std::is_permutation(order.begin(), order.end(), kGates.begin(), kGates.end())) {
    throw InvalidArgument("'order' must have each letter of {} once, but is '{}'", kGates, order);
  }
  const DType dtype = SharedFloatType(context, {0, 1});
  const std::optional<Dims>& state = context.In(1).shape;
  if (state) {
    if (state->empty()) throw InvalidArgument("the state cannot be a scalar");
    const Dims gates = ShapeOfRank(context.In(0), std::ssize(*state), "the gates");
    Dims expected = *state;
    expected.back() = expected.back() * 4;
    for (size_t axis = 0; axis < gates.size(); ++axis) {
      MergeDims(gates[axis], expected[axis], "the sizes of the gates and of four states");
    }
  }
  context.SetTensor(0, dtype, state);
  context.SetTensor(1, dtype, state);
}

Values DecomposeLstmCell(GraphBuilder& builder, const Node& node) {
  const int64_t rank = node.input(0)->rank();
  Emitter e(builder);
  const Exprs gates = e.Emit("Split", {e.Use(node.input(0))},
                             {{"axis", rank > 0 ? rank - 1 : -1}, {"num_outputs", 4}}, 4);
  const auto gate = [&](char name) { return gates[node.String("order").find(name)]; };
  const auto gated = [&](char name, const Expr& x) { return gate(name).Apply("Sigmoid") * x; };
  const Expr kept = gated('f', e.Use(node.input(1)));
  const Expr state = kept + gated('i', gate('c').Apply("Tanh"));
  return {gated('o', state.Apply("Tanh")).value(), state.value()};
}

}  // namespace

void AddDecoderOps(OpRegistry& ops) {
  ops.Add("tenon.AdditiveScores")
      .Inputs(3)
      .Types(AdditiveScoresRule)
      .Decomposes(DecomposeAdditiveScores)
      .Doc(
          "tanh(keys + queries) v, for v of [depth, 1] and two operands of rank 3 and that depth.");
  ops.Add("tenon.AttentionPool")
      .Inputs(2)
      .RequiredAttr("axis", Attribute::Kind::kInt)
      .Types(AttentionPoolRule)
      .Decomposes(DecomposeAttentionPool)
      .Doc(
          "Of (scores, values): the [batch, length, depth] values averaged into [batch, 1, depth], "
          "weighted by the softmax of one score per position, which lie along `axis`.");
  ops.Add("tenon.LstmCell")
      .Inputs(2)
      .Outputs(2)
      .RequiredAttr("order", Attribute::Kind::kString)
      .Types(LstmCellRule)
      .Decomposes(DecomposeLstmCell)
      .Doc(
          "Of (gates, state): an LSTM's next output and state. The sums of the gates i, o, f and c "
          "lie side by side on the last axis, in `order`.");
}

}  // namespace tenon
