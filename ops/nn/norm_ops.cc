// Normalisations. Their decompositions are spelt as PyTorch exports them, which is the spelling
// that other tools know how to fuse again.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>

#include "ops/expr.h"
#include "ops/index_table.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

DType StashType(const Node& node) {
  const DType stash = DTypeFromNumber(node.Int("stash_type"));
  if (!IsFloat(stash)) {
    throw InvalidArgument("'stash_type' must be a float type, not {}", ToString(stash));
  }
  return stash;
}

// Checks that the operands after the first have a number per channel, and returns that shape.
Dims MatchChannels(const TypeContext& context) {
  static constexpr const char* kNames[] = {"the scale", "the bias", "the mean", "the variance"};
  const Type& x = context.In(0);
  Dims channels = {x.rank() == 1 ? Dim(1) : x.dim(1)};
  for (size_t input = 1; input < context.input_count(); ++input) {
    channels = MatchShape(context, input, kNames[input - 1], channels);
  }
  return channels;
}

void SetLikeInput(TypeContext& context, DType dtype) {
  context.SetTensor(0, dtype, context.In(0).shape);
}

void BatchNormRule(TypeContext& context) {
  KnownRank(context, {0}, 1);
  FloatDType(context, {1, 2});
  const DType statistics = FloatDType(context, {3, 4});
  const Dims channels = MatchChannels(context);
  SetLikeInput(context, FloatDType(context, {0}));
  context.SetTensor(1, statistics, channels);
  context.SetTensor(2, statistics, channels);
}

void InstanceNormRule(TypeContext& context) {
  KnownRank(context, {0}, 2);
  MatchChannels(context);
  SetLikeInput(context, FloatDType(context, {0, 1, 2}));
}

void GroupNormRule(TypeContext& context) {
  InstanceNormRule(context);
  StashType(context.node());
  Divided(MatchChannels(context)[0], "the channel count",
          BoundedInt(context.node(), "num_groups", 1));
}

// Checks a normalisation over the axes from `axis` on, and returns the shape of its statistics.
std::optional<Dims> TrailingStatistics(const TypeContext& context) {
  std::optional<Dims> shape = context.In(0).shape;
  if (!shape) return shape;
  for (size_t input = 1; input < context.input_count(); ++input) {
    if (!context.Has(input) || !context.In(input).HasRank()) continue;
    CheckBroadcastsTo(*context.In(input).shape, input == 1 ? "the scale" : "the bias", *shape);
  }
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), context.In(0).rank());
  std::fill(shape->begin() + axis, shape->end(), Dim(1));
  return shape;
}

void LayerNormRule(TypeContext& context) {
  const std::optional<Dims> statistics = TrailingStatistics(context);
  SetLikeInput(context, FloatDType(context, {0, 1, 2}));
  context.SetTensor(1, StashType(context.node()), statistics);
  context.SetTensor(2, StashType(context.node()), statistics);
}

void RmsNormRule(TypeContext& context) {
  TrailingStatistics(context);
  StashType(context.node());
  FloatDType(context, {0});
  SetLikeInput(context, FloatDType(context, {1}));
}

void LpNormRule(TypeContext& context) {
  BoundedInt(context.node(), "p", 1, 2);
  if (context.In(0).HasRank()) NormalizeAxis(context.node().Int("axis"), context.In(0).rank());
  SetLikeInput(context, FloatDType(context, {0}));
}

void MeanVarianceNormRule(TypeContext& context) {
  for (const int64_t axis : context.node().Attr("axes").AsInts()) {
    if (context.In(0).HasRank()) NormalizeAxis(axis, context.In(0).rank());
  }
  SetLikeInput(context, FloatDType(context, {0}));
}

void LrnRule(TypeContext& context) {
  KnownRank(context, {0}, 2);
  BoundedInt(context.node(), "size", 1);
  SetLikeInput(context, FloatDType(context, {0}));
}

// The input, in a type that is at least as precise as `stash_type`.
Expr Stashed(Emitter& e, const Node& node) {
  const Expr x = e.Use(node.input(0));
  const DType stash = StashType(node);
  return HoldsEveryValue(KnownDType(*x.value()), stash) ? x : x.Cast(stash);
}

Ints Sequence(int64_t first, int64_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Expr TrailingMean(const Node& node, const Expr& x) {
  constexpr int64_t kPlausibleRank = 64;
  int64_t axis = node.Int("axis");
  if (axis >= 0 || axis < -kPlausibleRank) {
    const int64_t rank = RankToDecompose(*node.input(0));
    axis = NormalizeAxis(axis, rank) - rank;
  }
  return x.Apply("ReduceMean", {x.emitter().IntList(Sequence(axis, -axis))});
}

// sqrt(mean(x^2) + epsilon).
Expr RootMeanSquare(const Node& node, const Expr& x) {
  return (TrailingMean(node, x.Apply("Pow", {2})) + node.Float("epsilon")).Apply("Sqrt");
}

Values DecomposeLayerNorm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const Expr x = Stashed(e, node), mean = TrailingMean(node, x);
  const Expr centred = x - mean, deviation = RootMeanSquare(node, centred);
  Expr y = (centred / deviation).Cast(node.input(0)->dtype()) * e.Use(node.input(1));
  if (node.input(2)) y = y + e.Use(node.input(2));

  Values results = {y.value()};
  const DType stash = StashType(node);
  if (node.output(1)) results.push_back(mean.Cast(stash).value());
  if (node.output(2)) results.push_back(deviation.Apply("Reciprocal").Cast(stash).value());
  return results;
}

Values DecomposeRmsNorm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const Expr x = Stashed(e, node), normal = x * (1 / RootMeanSquare(node, x));
  return {(e.Use(node.input(1)) * normal.Cast(KnownDType(*node.input(1)))).value()};
}

// Each group is normalised as though it were one channel.
Values DecomposeGroupNorm(GraphBuilder& builder, const Node& node) {
  const int64_t rank = RankToDecompose(*node.input(0));
  if (rank < 2) throw InvalidArgument("{} has no channels", Describe(*node.input(0)));
  const int64_t groups = node.Int("num_groups");
  const Tensor ones = Tensor::OfInts(IndexTable(groups, [](int64_t /*group*/) { return 1; }));
  const Dims shape = *node.input(0)->type().shape;
  // Reshape cannot work out a -1 when the batch is empty.
  const Dim group_size = FloorDiv(Product(Dims(shape.begin() + 1, shape.end())), groups);
  const Ints grouped_shape = {0, groups, group_size.IsNumber() ? group_size.number() : -1};

  Emitter e(builder);
  const Expr x = Stashed(e, node);
  Expr y = x.Apply("Reshape", {e.IntList(grouped_shape)});
  y = y.Apply("InstanceNormalization",
              {e.Use(builder.Constant(ones.Cast(x.dtype()), "ones")),
               e.Use(builder.Constant(Tensor::Zeros(x.dtype(), {groups}), "zeros"))},
              {{"epsilon", node.Float("epsilon")}});
  y = y.Apply("Reshape", {x.Apply("Shape")}).Cast(node.input(0)->dtype());
  y = y * e.Use(node.input(1)).Unsqueeze(Sequence(1, rank - 2));
  return {(y + e.Use(node.input(2)).Unsqueeze(Sequence(1, rank - 2))).value()};
}

OpDef& AddNorm(OpRegistry& ops, const char* name) { return ops.Add(name).Attr("epsilon", 1e-5); }

}  // namespace

void AddNormOps(OpRegistry& ops) {
  AddNorm(ops, "BatchNormalization")
      .Since(1)
      .Inputs(5)
      .Outputs(1, 3)
      .Attr("momentum", 0.9)
      .Attr("training_mode", 0)
      .Types(BatchNormRule);
  AddNorm(ops, "InstanceNormalization").Since(1).Inputs(3).Types(InstanceNormRule);
  // The operator of this name in opsets 18 to 20 scales by group, and the checker rejects it.
  AddNorm(ops, "GroupNormalization")
      .Since(21)
      .Inputs(3)
      .RequiredAttr("num_groups", Attribute::Kind::kInt)
      .Attr("stash_type", DType::kFloat32)
      .Types(GroupNormRule)
      .Decomposes(DecomposeGroupNorm);
  AddNorm(ops, "LayerNormalization")
      .Since(17)
      .Inputs(2, 3)
      .Outputs(1, 3)
      .Attr("axis", -1)
      .Attr("stash_type", DType::kFloat32)
      .Types(LayerNormRule)
      .Decomposes(DecomposeLayerNorm);
  AddNorm(ops, "RMSNormalization")
      .Since(23)
      .Inputs(2)
      .Attr("axis", -1)
      .Attr("stash_type", DType::kFloat32)
      .Types(RmsNormRule)
      .Decomposes(DecomposeRmsNorm);
  ops.Add("LpNormalization").Since(1).Inputs(1).Attr("axis", -1).Attr("p", 2).Types(LpNormRule);
  ops.Add("MeanVarianceNormalization")
      .Since(9)
      .Inputs(1)
      .Attr("axes", Ints{0, 2, 3})
      .Types(MeanVarianceNormRule);
  ops.Add("LRN")
      .Since(1)
      .Inputs(1)
      .RequiredAttr("size", Attribute::Kind::kInt)
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("bias", 1.0)
      .Types(LrnRule);
}

}  // namespace tenon::nn
