#include "backends/accelerator/legalize/sums.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace tenon::legalize {
namespace {

Value* Reduce(PieceEmitter& m, Value* x, Ints axes, bool averages) {
  if (axes.empty()) return x;
  const char* op = averages ? "ReduceMean" : "ReduceSum";
  if (m.profile().Has(op) && m.profile().operators.at(op).empty())
    return m.Emit(op, {x, m.List(axes)});
  // The last axis needs no rearranging, and leaves less to rearrange.
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) {
    const int64_t size = Fixed(x->dim(axis));
    if (size == 1) continue;
    NeedSmallTable({size});
    const double share = averages ? 1 / static_cast<double>(size) : 1;
    const double weight = m.InHalfPrecision() ? std::max(share, kSmallestHalf) : share;
    x = m.MultiplyAlong(x, axis, Tensor::Full(x->dtype(), {size, 1}, weight));
    x = m.Scale(x, share / weight);
  }
  return x;
}

// The largest magnitude along `axes`.
Value* Peak(PieceEmitter& m, Value* x, const Ints& axes) {
  Value* magnitudes = m.Emit("Abs", {x});
  return axes.empty() ? magnitudes : m.Emit("ReduceMax", {magnitudes, m.List(axes)});
}

}  // namespace

Value* Sum(PieceEmitter& m, Value* x, const Ints& axes) { return Reduce(m, x, axes, false); }

Value* Mean(PieceEmitter& m, Value* x, const Ints& axes) { return Reduce(m, x, axes, true); }

bool ScalesByPeak(PieceEmitter& m) {
  return m.InHalfPrecision() && m.profile().Has("ReduceMax") && m.profile().Has("Max");
}

ScaledNorm Norm(PieceEmitter& m, Value* x, const Ints& axes, int64_t p) {
  const auto terms = [&](Value* v) { return p == 1 ? m.Emit("Abs", {v}) : m.Emit("Mul", {v, v}); };
  const auto root = [&](Value* v) { return p == 1 ? v : m.Emit("Sqrt", {v}); };
  if (!ScalesByPeak(m)) return {x, root(Sum(m, terms(x), axes)), nullptr};

  Value* peak = Peak(m, x, axes);
  Value* scale = m.Emit("Where", {m.Apply("Greater", peak, 0), peak, m.Number(x, 1)});
  Value* unit = m.Emit("Div", {x, scale});
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(Fixed(x->dim(axis)));
  // Each term is at most 1, so only a very long sum can overflow. Its mean cannot.
  if (p == 1 || count < 1 / kSmallestHalf) return {unit, root(Sum(m, terms(unit), axes)), scale};
  return {unit, m.Scale(root(Mean(m, terms(unit), axes)), std::sqrt(count)), scale};
}

ScaledNorm RootMeanSquare(PieceEmitter& m, Value* x, const Ints& axes, double epsilon) {
  const auto square = [&](Value* v) { return m.Emit("Mul", {v, v}); };
  const double floor = std::max(std::sqrt(epsilon), kSmallestHalf);
  Value* scale = m.Apply("Max", Peak(m, x, axes), floor);
  Value* unit = m.Emit("Div", {x, scale});
  Value* mean = Mean(m, square(unit), axes);
  if (epsilon > 0) {
    Value* ratio = m.Scale(m.Emit("Div", {m.Number(x, floor), scale}), std::sqrt(epsilon) / floor);
    mean = m.Emit("Add", {mean, square(ratio)});
  }
  return {unit, m.Emit("Sqrt", {mean}), scale};
}

Ints AxesFrom(const Value* x, int64_t first) {
  const int64_t rank = std::ssize(ShapeOf(x));
  Ints axes;
  for (int64_t axis = first < 0 ? first + rank : first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace tenon::legalize
