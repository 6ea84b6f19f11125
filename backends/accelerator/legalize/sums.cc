#include "backends/accelerator/legalize/sums.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace tenon::legalize {
namespace {

Expr Reduce(PieceEmitter& m, Expr x, Ints axes, bool averages) {
  if (axes.empty()) return x;
  const char* op = averages ? "ReduceMean" : "ReduceSum";
  if (m.profile().Has(op) && m.profile().operators.at(op).empty())
    return x.Apply(op, {m.IntList(axes)});
  // The last axis needs no rearranging, and leaves less to rearrange.
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) {
    const int64_t size = Fixed(x.dim(axis));
    if (size == 1) continue;
    NeedSmallTable({size});
    const double share = averages ? 1 / static_cast<double>(size) : 1;
    const double weight = m.InHalfPrecision() ? std::max(share, kSmallestHalf) : share;
    x = m.MultiplyAlong(x, axis, Tensor::Full(x.dtype(), {size, 1}, weight));
    x = Scaled(x, share / weight);
  }
  return x;
}

// The largest magnitude along `axes`.
Expr Peak(PieceEmitter& m, Expr x, const Ints& axes) {
  const Expr magnitudes = x.Apply("Abs");
  return axes.empty() ? magnitudes : magnitudes.Apply("ReduceMax", {m.IntList(axes)});
}

}  // namespace

Expr Sum(PieceEmitter& m, Expr x, const Ints& axes) { return Reduce(m, x, axes, false); }

Expr Mean(PieceEmitter& m, Expr x, const Ints& axes) { return Reduce(m, x, axes, true); }

bool ScalesByPeak(PieceEmitter& m) {
  return m.InHalfPrecision() && m.profile().Has("ReduceMax") && m.profile().Has("Max");
}

ScaledNorm Norm(PieceEmitter& m, Expr x, const Ints& axes, int64_t p) {
  const auto terms = [&](Expr v) { return p == 1 ? v.Apply("Abs") : v * v; };
  const auto root = [&](Expr v) { return p == 1 ? v : v.Apply("Sqrt"); };
  if (!ScalesByPeak(m)) return {x, root(Sum(m, terms(x), axes)), {}};

  const Expr peak = Peak(m, x, axes);
  const Expr scale = Where(peak > 0, peak, 1);
  const Expr unit = x / scale;
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(Fixed(x.dim(axis)));
  // Each term is at most 1, so only a very long sum can overflow. Its mean cannot.
  if (p == 1 || count < 1 / kSmallestHalf) return {unit, root(Sum(m, terms(unit), axes)), scale};
  return {unit, Scaled(root(Mean(m, terms(unit), axes)), std::sqrt(count)), scale};
}

ScaledNorm RootMeanSquare(PieceEmitter& m, Expr x, const Ints& axes, double epsilon) {
  const double floor = std::max(std::sqrt(epsilon), kSmallestHalf);
  const Expr scale = Peak(m, x, axes).Apply("Max", {floor});
  const Expr unit = x / scale;
  Expr mean = Mean(m, unit * unit, axes);
  if (epsilon > 0) {
    const Expr ratio = Scaled(floor / scale, std::sqrt(epsilon) / floor);
    mean = mean + ratio * ratio;
  }
  return {unit, mean.Apply("Sqrt"), scale};
}

Ints AxesFrom(Expr x, int64_t first) {
  const int64_t rank = std::ssize(ShapeOf(x));
  Ints axes;
  for (int64_t axis = first < 0 ? first + rank : first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace tenon::legalize
