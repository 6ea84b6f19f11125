// Norms out of matrix products and elementwise operators.
#include <cmath>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "ops/type_context.h"

namespace tenon::legalize {
namespace {

// The largest magnitude whose square is well inside float16.
constexpr double kSafeToSquare = 128;

Expr DivideByRootMeanSquare(PieceEmitter& m, Expr d, const Ints& axes, double epsilon) {
  if (ScalesByPeak(m)) {
    const ScaledNorm root = RootMeanSquare(m, d, axes, epsilon);
    // An epsilon that underflows even so must still keep a line of zeros from becoming 0 / 0.
    if (epsilon >= std::pow(kSmallestHalf, 3)) return root.unit / root.norm;
    const Expr unit = m.Assume(root.unit, {0, 0}, "a line whose norm underflows must be all zeros",
                               root.norm, {0, kSmallestHalf});
    return unit / root.norm.Apply("Max", {kSmallestHalf});
  }
  // One power of two for the whole tensor is the next best scale. Any would be exact.
  const double peak =
      m.InHalfPrecision() ? 2 * m.ranges().Expected(*m.original().input(0)).Magnitude() : 0;
  const bool shrinks = peak > kSafeToSquare && peak < 1 / (kSmallestHalf * kSmallestHalf);
  const double factor = shrinks ? std::exp2(std::floor(std::log2(kSafeToSquare / peak))) : 1;
  const Expr u = Scaled(d, factor);
  const Expr mean = Mean(m, u * u, axes);
  return u / (mean + epsilon * factor * factor).Apply("Sqrt");
}

Expr Standardize(PieceEmitter& m, Expr x, const Ints& axes, double epsilon) {
  return DivideByRootMeanSquare(m, x - Mean(m, x, axes), axes, epsilon);
}

double Epsilon(PieceEmitter& m) {
  const double epsilon = m.node().Float("epsilon");
  Need("positive_offset", epsilon >= 0, "its epsilon is negative");
  return epsilon;
}

Expr Affine(Expr y, Expr scale, Expr bias) {
  y = y.Cast(scale.dtype()) * scale;
  return bias ? y + bias : y;
}

Expr PerChannelNorm(PieceEmitter& m) {
  Expr x = m.input();
  const Dims& shape = ShapeOf(x);
  if (m.node().Is("GroupNormalization")) {
    const int64_t groups = m.node().Int("num_groups");
    x = m.Reshape(x, {shape[0], groups, FloorDiv(shape[1], groups),
                      Product(Dims(shape.begin() + 2, shape.end()))});
  }
  const Expr y = m.Reshape(Standardize(m, x, AxesFrom(x, 2), Epsilon(m)), shape);
  const Expr scale = m.PerChannel(m.input(1), y.rank());
  return Affine(y, scale, m.PerChannel(m.input(2), y.rank()));
}

// A line of zeros stays one.
Expr UnitLength(PieceEmitter& m) {
  const int64_t axis = NormalizeAxis(m.node().Int("axis"), std::ssize(ShapeOf(m.input())));
  const auto [unit, norm, scale] = Norm(m, m.input(), {axis}, m.node().Int("p"));
  const Expr divisor = scale ? norm.Apply("Max", {1}) : Where(norm > 0, norm, 1);
  return unit / divisor;
}

// x / (bias + alpha * mean(x^2))^beta over a window of channels, which is a band matrix. Scaling by
// sqrt(alpha / size) before squaring leaves a square no larger than the sum that it goes into.
Expr LocalResponse(PieceEmitter& m) {
  const Node& node = m.node();
  const Expr x = m.input();
  const int64_t size = node.Int("size");
  const int64_t channels = Fixed(x.dim(1));
  const double bias = node.Float("bias");
  const double alpha = node.Float("alpha") / static_cast<double>(size);
  Need("positive_offset", bias > 0 && alpha >= 0, "its bias or alpha is not positive");
  const Expr u = Scaled(x, std::sqrt(alpha));
  const Tensor band = Matrix(x.dtype(), channels, channels, [&](int64_t from, int64_t to) {
    return from >= to - (size - 1) / 2 && from <= to + size / 2 ? 1 : 0;
  });
  const Expr sums = m.MultiplyAlong(u * u, 1, band);
  return x / (sums + bias).Apply("Pow", {node.Float("beta")});
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.original();
  const Expr x = m.input();
  for (const Value* result : node.outputs()) {
    Need("statistics_unused", result->index() == 0 || result->use_count() == 0,
         "its mean or deviation is read");
  }
  if (node.Is("LRN")) return {LocalResponse(m)};
  if (node.Is("LpNormalization")) return {UnitLength(m)};
  if (node.Is("InstanceNormalization") || node.Is("GroupNormalization")) return {PerChannelNorm(m)};
  if (node.Is("MeanVarianceNormalization")) {
    // The standard adds 1e-9 to the deviation, which matters only where that is as small.
    constexpr double kEpsilon = 1e-18;
    Ints axes = node.Attr("axes").AsInts();
    for (int64_t& axis : axes) axis = NormalizeAxis(axis, std::ssize(ShapeOf(x)));
    return {Standardize(m, x, axes.empty() ? AxesFrom(x, 0) : axes, kEpsilon)};
  }
  const Ints axes = AxesFrom(x, node.Int("axis"));
  const Expr y = node.Is("RMSNormalization") ? DivideByRootMeanSquare(m, x, axes, Epsilon(m))
                                             : Standardize(m, x, axes, Epsilon(m));
  return {Affine(y, m.input(1), m.input(2))};
}

}  // namespace

Legalizer NormLegalizer() {
  using enum Aspect;
  return {
      "norm_legalize_pass",
      "Spells out the norms that a chip refuses, LRN among them, with matrix products for the "
      "means. For float16 it scales before it squares.",
      "RMSNormalization(x, w)",
      "u / Sqrt(MatMul(u * u, 1/n) + (r / s)^2) * w, for u = x / s, s = Max(ReduceMax(Abs(x)), r)",
      {"statistics_unused", "positive_offset", "fixed_sizes", "small_matrix"},
      Legalize,
      {{{"GroupNormalization", "InstanceNormalization", "LRN", "LayerNormalization",
         "LpNormalization", "MeanVarianceNormalization", "RMSNormalization"},
        {kOperator, kOpset, kRange, kReducedSize, kLastAxis, kRank, kSpatialRank, kAttribute}}}};
}

}  // namespace tenon::legalize
