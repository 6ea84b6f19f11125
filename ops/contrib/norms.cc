// Layer, RMS and group normalisation, alone or of a sum.

#include <algorithm>
#include <numeric>
#include <optional>

#include "ops/contrib/contrib_ops.h"
#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

Attributes EpsilonOf(const Node& node) { return {{"epsilon", node.Float("epsilon")}}; }

// 1 / sqrt(mean(x^2) + epsilon), over `axes`.
Expr InverseRootMeanSquare(const Expr& x, const Ints& axes, const Node& node) {
  const Expr mean = (x * x).Reduce("ReduceMean", axes, /*keep=*/true);
  return (mean + node.Float("epsilon")).Apply("Sqrt").Apply("Reciprocal");
}

void SimplifiedNormRule(TypeContext& context) {
  context.node().graph().model().ops().Get("RMSNormalization").type_rule()(context);
  std::optional<Dims> shape = context.In(0).shape;
  if (shape) {
    const int64_t axis = NormalizeAxis(context.node().Int("axis"), std::ssize(*shape));
    std::fill(shape->begin() + axis, shape->end(), Dim(1));
  }
  context.SetTensor(1, DTypeFromNumber(context.node().Int("stash_type")), shape);
}

Values DecomposeSimplifiedNorm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const Expr x = e.Use(node.input(0));
  const Expr y = x.Apply("RMSNormalization", {e.Use(node.input(1))}, node.attributes());
  if (!node.output(1)) return {y.value()};
  const int64_t first = x.Axis(node.Int("axis"));
  Ints axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  const Expr stashed = x.Cast(DTypeFromNumber(node.Int("stash_type")));
  return {y.value(), InverseRootMeanSquare(stashed, axes, node).value()};
}

// Of (x, skip, scale, [shift,] bias). The results are y, the mean that was taken off, the inverse
// of the deviation, and the sum.
void SkipNormRule(TypeContext& context) {
  const DType dtype = nn::FloatDType(context, {0, 1, 2, 3, 4});
  nn::KnownRank(context, {0}, 2);
  Dims row = {context.In(0).dim(-1)};
  for (const size_t input : {2, 3, 4}) row = nn::MatchShape(context, input, "a parameter", row);
  std::optional<Dims> shape = context.In(0).shape;
  if (shape) {
    shape->back() = MergeDims(row[0], context.In(1).dim(-1), "the widths of input and skip");
    nn::CheckBroadcastsTo(context.In(1).shape.value_or(Dims()), "the skip", *shape);
  }
  context.SetTensor(0, dtype, shape);
  context.SetTensor(3, dtype, shape);
  if (shape) shape->back() = 1;
  context.SetTensor(1, DType::kFloat32, shape);
  context.SetTensor(2, DType::kFloat32, shape);
}

// The bias is added first, where it can join the product that usually comes before.
template <bool kCentres>
Values DecomposeSkipNorm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const Expr bias = in(kCentres ? 4 : 3);
  const Expr sum = (bias ? in(0) + bias : in(0)) + in(1);
  const Expr y = kCentres ? sum.Apply("LayerNormalization", {in(2), in(3)}, EpsilonOf(node))
                          : sum.Apply("RMSNormalization", {in(2)}, EpsilonOf(node));
  if (!node.output(1)) return {y.value()};
  const Expr wide = sum.Cast(DType::kFloat32);
  Expr mean = wide.Reduce("ReduceMean", {-1}, /*keep=*/true);
  if (!kCentres) mean = e.Fill(mean.Sizes(), e.Scalar(DType::kFloat32, 0));
  const Expr inverse = InverseRootMeanSquare(kCentres ? wide - mean : wide, {-1}, node);
  Values results = {y.value(), mean.value(), inverse.value(), sum.value()};
  results.resize(node.outputs().size());
  return results;
}

namespace embed {

constexpr size_t kWords = 0, kSegments = 1, kWordTable = 2, kPositionTable = 3, kSegmentTable = 4,
                 kScale = 5, kShift = 6, kMask = 7, kPositions = 8;

void CheckOperands(const Node& node) {
  for (const size_t input : {kWordTable, kPositionTable, kScale, kShift}) {
    if (!node.input(input)) throw InvalidArgument("operand {} is required, but is left out", input);
  }
  if (!node.input(kSegments) != !node.input(kSegmentTable)) {
    throw InvalidArgument("segment_ids and segment_embedding must be given together");
  }
}

void Types(TypeContext& context) {
  Dims shape(2), row(1);
  for (const size_t input : {kWords, kSegments, kMask}) {
    nn::CheckDType(context, input, "the ids and the mask", {DType::kInt32});
    shape = nn::MatchShape(context, input, "the ids and the mask", shape);
  }
  nn::CheckDType(context, kPositions, "position_ids", {DType::kInt32});
  nn::MatchShape(context, kPositions, "position_ids", {Dim(), shape[1]});
  for (const size_t input : {kScale, kShift}) {
    row = nn::MatchShape(context, input, "a parameter", row);
  }
  for (const size_t input : {kWordTable, kPositionTable, kSegmentTable}) {
    row = {nn::MatchShape(context, input, "a table", {Dim(), row[0]})[1]};
  }
  const DType dtype =
      nn::FloatDType(context, {kWordTable, kPositionTable, kSegmentTable, kScale, kShift});
  context.SetTensor(0, dtype, Dims{shape[0], shape[1], row[0]});
  context.SetTensor(1, DType::kInt32, Dims{shape[0]});
  context.SetTensor(2, dtype, Dims{shape[0], shape[1], row[0]});
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const Expr positions = in(kPositions) ? in(kPositions) : in(kWords).Size(1).Iota();
  Expr sum = in(kWordTable).Gather(0, in(kWords));
  sum = sum + in(kPositionTable).Gather(0, positions);
  if (in(kSegments)) sum = sum + in(kSegmentTable).Gather(0, in(kSegments));
  const Expr y = sum.Apply("LayerNormalization", {in(kScale), in(kShift)}, EpsilonOf(node));
  // Few backends sum integers.
  const Expr lengths =
      in(kMask) ? in(kMask).Apply("Equal", {1}).Cast(DType::kFloat32).Reduce("ReduceSum", {1})
                : e.Fill(in(kWords).Size(0), e.Scalar(DType::kInt32, 0));
  Values results = {y.value(), lengths.Cast(DType::kInt32).value(), sum.value()};
  results.resize(node.outputs().size());
  return results;
}

}  // namespace embed

// Of (x, scale, shift[, skip, bias]). The second result is the sum.
void GroupNormRule(TypeContext& context) {
  const Node& node = context.node();
  nn::BoundedInt(node, "activation", 0, 1);
  Dims shape = nn::MatchShape(context, 0, "the input", Dims(4));
  Dim& channels = shape[node.Int("channels_last") != 0 ? 3 : 1];
  for (const size_t input : {1, 2, 4}) {
    channels = nn::MatchShape(context, input, "a parameter", {channels})[0];
  }
  nn::Divided(channels, "the channel count", nn::BoundedInt(node, "groups", 1));
  nn::FloatDType(context, {1, 2});
  context.SetTensor(0, nn::FloatDType(context, {0, 3, 4}), shape);
  context.SetTensor(1, context.In(0).dtype, shape);
}

Values DecomposeGroupNorm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const DType dtype = nn::KnownDType(*node.input(0));
  const bool channels_last = node.Int("channels_last") != 0;
  const auto per_channel = [&](const Expr& x) {
    return channels_last ? x.Unsqueeze({-3, -2}) : x.Unsqueeze({-2, -1});
  };
  Expr sum = in(4) ? in(0) + per_channel(in(4)) : in(0);
  if (in(3)) sum = sum + (in(3).rank() == 2 ? per_channel(in(3)) : in(3));

  Expr y = channels_last ? sum.MoveAxis(3, 1) : sum;
  y = y.Apply("GroupNormalization", {in(1).Cast(dtype), in(2).Cast(dtype)},
              {{"epsilon", node.Float("epsilon")}, {"num_groups", node.Int("groups")}});
  if (node.Int("activation") == 1) y = y * y.Apply("Sigmoid");
  Values results = {(channels_last ? y.MoveAxis(1, 3) : y).value(), sum.value()};
  results.resize(node.outputs().size());
  return results;
}

OpDef& AsNorm(OpDef& def, double epsilon) {
  return def.Attr("epsilon", epsilon)
      .Implements(PrecisionRole::kBounds)
      .Implements(RoundingRule{NoiseFlow::kMixes});
}

OpDef& AsGroupNorm(OpDef& def) {
  return AsNorm(def, 1e-5)
      .RequiredAttr("activation", Attribute::Kind::kInt)
      .RequiredAttr("groups", Attribute::Kind::kInt)
      .Attr("channels_last", 1)
      .Types(GroupNormRule)
      .Decomposes(DecomposeGroupNorm);
}

}  // namespace

void AddNorms(OpRegistry& ops) {
  AsNorm(ops.Add("SimplifiedLayerNormalization").Implements(ContribOp{}), 1e-5)
      .Inputs(2)
      .Outputs(1, 2)
      .Attr("axis", -1)
      .Attr("stash_type", DType::kFloat32)
      .Types(SimplifiedNormRule)
      .Decomposes(DecomposeSimplifiedNorm)
      .Doc("ONNX Runtime's RMSNormalization, which it keeps in the standard's domain.");
  AsNorm(Define(ops, "SkipLayerNormalization"), 1e-12)
      .Inputs(3, 5)
      .Outputs(1, 4)
      .Types(SkipNormRule)
      .Decomposes(DecomposeSkipNorm<true>)
      .Doc("LayerNormalization of x + skip + bias. The last result is that sum.");
  AsNorm(Define(ops, "SkipSimplifiedLayerNormalization"), 1e-12)
      .Inputs(3, 4)
      .Outputs(1, 4)
      .Types(SkipNormRule)
      .Decomposes(DecomposeSkipNorm<false>)
      .Doc("RMSNormalization of x + skip + bias. The last result is that sum.");
  AsNorm(Define(ops, "EmbedLayerNormalization"), 1e-12)
      .Inputs(1, embed::kPositions + 1)
      .Outputs(1, 3)
      .OptionalAttr("mask_index_type", Attribute::Kind::kInt)
      .Form(embed::CheckOperands)
      .Types(embed::Types)
      .Decomposes(embed::Decompose)
      .Doc(
          "LayerNormalization of the sum of word, position and segment embeddings; then the "
          "number of ones in each row of the mask; then the sum.");
  AsGroupNorm(Define(ops, "GroupNorm"))
      .Inputs(3)
      .Doc("GroupNormalization of an image in either layout, and perhaps Swish.");
  AsGroupNorm(Define(ops, "SkipGroupNorm"))
      .Inputs(4, 5)
      .Outputs(1, 2)
      .Doc("GroupNorm of x + skip + bias; then that sum.");
}

}  // namespace tenon::contrib
