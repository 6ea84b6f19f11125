#include <cstdint>
#include <string>
#include <vector>

#include "ops/nn/definitions.h"
#include "ops/nn/recurrent.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

using Kind = Attribute::Kind;

void RecurrentRule(TypeContext& context) {
  const Node& node = context.node();
  const DType dtype = FloatDType(context, {0, 1, 2, 3, 5, 6, 7});
  CheckDType(context, 4, "sequence_lens", {DType::kInt32});
  const bool batch_first = BoundedInt(node, "layout", 0, 1) == 1;
  const auto directions = static_cast<int64_t>(RecurrentDirections(node).size());
  if (node.FindAttr("clip") && !(node.Float("clip") > 0)) {
    throw InvalidArgument("'clip' must be positive, not {}", node.Float("clip"));
  }

  const Dims x = MatchShape(context, 0, "X", Dims(3));
  const Dim& steps = x[batch_first ? 1 : 0];
  const Dim batch = MatchShape(context, 4, "sequence_lens", {x[batch_first ? 0 : 1]})[0];
  const Dim hidden =
      node.FindAttr("hidden_size") ? BoundedInt(node, "hidden_size", 1) : context.In(2).dim(2);
  const Dim rows = hidden * RecurrentGateCount(node);
  MatchShape(context, 1, "W", {directions, rows, x[2]});
  MatchShape(context, 2, "R", {directions, rows, hidden});
  MatchShape(context, 3, "B", {directions, rows * 2});
  MatchShape(context, 7, "P", {directions, hidden * 3});
  const Dims state =
      batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
  MatchShape(context, 5, "initial_h", state);
  MatchShape(context, 6, "initial_c", state);

  Dims y = state;
  y.insert(y.begin() + (batch_first ? 1 : 0), steps);
  context.SetTensor(0, dtype, y);
  context.SetTensor(1, dtype, state);
  context.SetTensor(2, dtype, state);
}

OpDef& AddRecurrent(OpRegistry& ops, const char* name) {
  return ops.Add(name)
      .Since(1)
      .OptionalAttr("activation_alpha", Kind::kFloats)
      .OptionalAttr("activation_beta", Kind::kFloats)
      .OptionalAttr("clip", Kind::kFloat)
      .Attr("direction", "forward")
      .OptionalAttr("hidden_size", Kind::kInt)
      .Attr("layout", 0)
      .Types(RecurrentRule);
}

}  // namespace

void AddRecurrentOps(OpRegistry& ops) {
  AddRecurrent(ops, "RNN")
      .Inputs(3, 6)
      .Outputs(1, 2)
      .Attr("activations", std::vector<std::string>(2, "Tanh"));
  AddRecurrent(ops, "GRU")
      .Inputs(3, 6)
      .Outputs(1, 2)
      .OptionalAttr("activations", Kind::kStrings)
      .Attr("linear_before_reset", 0);
  AddRecurrent(ops, "LSTM")
      .Inputs(3, 8)
      .Outputs(1, 3)
      .OptionalAttr("activations", Kind::kStrings)
      .Attr("input_forget", 0);
}

}  // namespace tenon::nn
