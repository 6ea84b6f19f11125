// A sum along an axis is a product with a column of ones, and a running sum one with a triangle of
// ones. A chip's matrix unit accumulates in full precision, with no limit on size or range.
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "ops/type_context.h"

namespace tenon::legalize {
namespace {

Expr RunningSum(PieceEmitter& m) {
  const Expr x = m.input();
  const Tensor* given = m.input(1).value()->constant();
  Need("constant_operands", given, "its axis is computed");
  const int64_t axis = NormalizeAxis(given->IntAt(0), std::ssize(ShapeOf(x)));
  const int64_t size = Fixed(x.dim(axis));
  const int64_t direction = m.node().Int("reverse") != 0 ? -1 : 1;
  const int64_t least = m.node().Int("exclusive") != 0 ? 1 : 0;
  return m.MultiplyAlong(x, axis, Matrix(x.dtype(), size, size, [&](int64_t from, int64_t to) {
                           return (to - from) * direction >= least ? 1 : 0;
                         }));
}

// Multiplies one half by the other until one element is left.
Expr ProductAlong(PieceEmitter& m, Expr x, int64_t axis) {
  const int64_t size = Fixed(x.dim(axis));
  if (size == 1) return x;
  const int64_t rest = size - size / 2;
  const Expr front = m.Crop(x, axis, 0, rest);
  const Expr halves = front * m.Crop(x, axis, rest, 0);
  const Expr product = ProductAlong(m, halves, axis);
  return size % 2 == 0 ? product : product * m.Crop(x, axis, size / 2, size / 2);
}

Expr Length(PieceEmitter& m, const Ints& axes, int64_t p) {
  const ScaledNorm scaled = Norm(m, m.input(), axes, p);
  return scaled.scale ? scaled.norm * scaled.scale : scaled.norm;
}

// For a chip that computes only on quantised tensors, where a column of 1 / n would need a scale.
Expr PooledMean(PieceEmitter& m) {
  const Expr x = m.input();
  if (m.node().Is("ReduceMean") && m.profile().Has("GlobalAveragePool"))
    return x.Apply("GlobalAveragePool");
  Ints window;
  for (const int64_t axis : AxesFrom(x, 2)) window.push_back(Fixed(x.dim(axis)));
  return x.Apply("AveragePool", {}, {{"kernel_shape", window}});
}

Expr Reduced(PieceEmitter& m, const Ints& axes) {
  const Node& node = m.node();
  Expr x = m.input();
  const auto largest = [&] { return axes.empty() ? x : x.Apply("ReduceMax", {m.IntList(axes)}); };
  if (node.Is("GlobalMaxPool")) return largest();
  if (node.Is("ReduceSum")) return Sum(m, x, axes);
  if (node.Is("ReduceL1")) return Sum(m, x.Apply("Abs"), axes);
  if (node.Is("ReduceSumSquare")) return Sum(m, x * x, axes);
  if (node.Is("ReduceProd")) {
    for (const int64_t axis : axes) x = ProductAlong(m, x, axis);
    return x;
  }

  Need("float_type", IsFloat(x.dtype()), "an integer result is rounded once, at the end");
  if (node.Is("ReduceMean") || node.Is("GlobalAveragePool")) {
    const bool pools = m.profile().quantized && !axes.empty() && axes == AxesFrom(x, 2);
    return pools ? PooledMean(m) : Mean(m, x, axes);
  }
  if (node.Is("ReduceL2")) return Length(m, axes, 2);
  if (node.Is("ReduceLogSum")) return Sum(m, x, axes).Apply("Log");
  if (node.Is("ReduceLogSumExp")) {
    const Expr top = largest();
    const Expr sum = Sum(m, (x - top).Apply("Exp"), axes);
    return sum.Apply("Log") + top;
  }
  const int64_t p = node.Int("p");
  if (p == 1 || p == 2) return Length(m, axes, p);
  const Expr powers = x.Apply("Abs").Apply("Pow", {static_cast<double>(p)});
  return Sum(m, powers, axes).Apply("Pow", {1 / static_cast<double>(p)});
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.node();
  if (node.Is("CumSum")) return {RunningSum(m)};
  if (node.op().name.starts_with("Global")) return {Reduced(m, AxesFrom(m.input(), 2))};

  const Ints axes = ReducedAxes(node);
  const Expr y = Reduced(m, axes);
  return {node.Int("keepdims") != 0 ? y : y.Squeeze(axes)};
}

}  // namespace

Legalizer ReduceLegalizer() {
  using enum Aspect;
  return {"reduce_legalize_pass",
          "Turns sums, means, lengths and running sums that a chip refuses into matrix products.",
          "ReduceMean(x, axes=[-1])",
          "MatMul(x, [[1/n], ..., [1/n]])",
          {"constant_operands", "fixed_sizes", "float_type", "small_matrix"},
          Legalize,
          {{{"CumSum", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "ReduceL1", "ReduceL2",
             "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceProd", "ReduceSum",
             "ReduceSumSquare"},
            {kOperator, kRange, kReducedSize, kReducedAxes, kRank, kSpatialRank}}}};
}

}  // namespace tenon::legalize
