// Normalisation, always as at inference.
#include "formats/paddle/operators/families.h"

namespace tenon::paddle {
namespace {

Attributes Epsilon(const Call& op) { return {{"epsilon", op.Real("epsilon", 1e-5)}}; }

// A scale or a bias, in the shape `sizes`. One that is left out is all `neutral`.
Expr Parameter(const Call& op, const char* key, const Expr& sizes, double neutral) {
  Emitter& e = op.emitter();
  const Expr given = op.Optional(key);
  const DType dtype = op.In("X").dtype();
  if (!given) return e.Fill(sizes, e.Scalar(dtype, neutral));
  return (given.rank() == 1 && sizes.dim(0) == 1 ? given : given.Reshape({sizes})).Cast(dtype);
}

// The scale and the bias of each channel of `x`.
Exprs Affine(const Call& op, const Expr& x) {
  const Expr channels = x.Size(1);
  return {Parameter(op, "Scale", channels, 1), Parameter(op, "Bias", channels, 0)};
}

Expr BatchNorm(Call& op) {
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) {
    Exprs operands = Affine(op, x);
    operands.insert(operands.end(), {op.In("Mean"), op.In("Variance")});
    return x.Apply("BatchNormalization", operands, Epsilon(op));
  });
}

Expr LayerNorm(Call& op) {
  const Expr x = op.In("X");
  const int64_t axis = x.Axis(op.Int("begin_norm_axis", 1));
  const Expr sizes = x.Sizes(axis);
  return x.Apply(
      "LayerNormalization",
      {Parameter(op, "Scale", sizes, 1), op.Has("Bias") ? Parameter(op, "Bias", sizes, 0) : Expr()},
      Epsilon(op).With({{"axis", axis - x.rank()}}));
}

Expr InstanceNorm(Call& op) {
  const Expr x = op.In("X");
  return x.Apply("InstanceNormalization", Affine(op, x), Epsilon(op));
}

Expr GroupNorm(Call& op) {
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(), [&](Expr x) {
    return x.Apply("GroupNormalization", Affine(op, x),
                   Epsilon(op).With({{"num_groups", op.Count("groups")}}));
  });
}

Expr AffineChannel(Call& op) {
  const Expr x = op.In("X");
  const int64_t rank = op.ChannelsLast() ? 1 : x.rank() - 1;
  const Expr scaled = x * op.In("Scale").PadRank(rank);
  return scaled + op.In("Bias").PadRank(rank);
}

// ONNX divides alpha by the size, and Paddle does not.
Expr LocalResponse(Call& op) {
  const int64_t size = op.Count("n", 5);
  const Attributes attributes = {{"size", size},
                                 {"alpha", op.Real("alpha", 1e-4) * static_cast<double>(size)},
                                 {"beta", op.Real("beta", 0.75)},
                                 {"bias", op.Real("k", 2)}};
  return WithChannelsFirst(op.In("X"), op.ChannelsLast(),
                           [&](Expr x) { return x.Apply("LRN", {}, attributes); });
}

Expr UnitLength(Call& op) {
  const Expr x = op.In("X");
  const Expr squares = (x * x).Reduce("ReduceSum", {op.Int("axis", 1)}, true);
  return x / (squares + op.Real("epsilon", 1e-10)).Apply("Sqrt");
}

}  // namespace

Translations Normalization() {
  return {
      {"batch_norm sync_batch_norm", "batch_norm", "X Mean Variance Scale Bias", BatchNorm},
      {"layer_norm", "layer_norm", "X Scale Bias", LayerNorm},
      {"instance_norm", "instance_norm", "X Scale Bias", InstanceNorm},
      {"group_norm", "group_norm", "X Scale Bias", GroupNorm},
      {"affine_channel", "affine_channel", "X Scale Bias", AffineChannel},
      {"lrn", "", "", LocalResponse},
      {"norm", "norm", "X", UnitLength},
  };
}

}  // namespace tenon::paddle
