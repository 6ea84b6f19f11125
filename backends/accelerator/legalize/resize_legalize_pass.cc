// Resize is separable. Along each axis it picks elements, or is a product with a constant matrix of
// the weights that its mode and coordinates give.
#include <algorithm>
#include <vector>

#include "backends/accelerator/legalize/legalizer.h"
#include "ops/nn/resize.h"

namespace tenon::legalize {
namespace {

Expr ResizeAlong(PieceEmitter& m, Expr x, int64_t axis, const ResizeAxis& sizes) {
  const int64_t length = Fixed(sizes.output);
  // An antialiased element has more taps the longer the operand is.
  NeedSmallTable({std::max(length, sizes.input)});
  const ResizeTaps taps = ResizeTapsAlong(m.node(), sizes);
  Need("stays_inside", taps.outside.empty(), "it extrapolates beyond its operand");
  if (taps.width == 1) return m.Take(x, axis, taps.sources);
  Need("float_type", IsFloat(x.dtype()), "an integer result is rounded once, at the end");
  return m.MultiplyAlong(x, axis,
                         Matrix(x.dtype(), sizes.input, length, [&](int64_t from, int64_t to) {
                           double weight = 0;
                           for (int64_t j = to * taps.width; j < (to + 1) * taps.width; ++j)
                             weight += taps.sources[j] == from ? taps.weights[j] : 0;
                           return weight;
                         }));
}

Exprs Legalize(PieceEmitter& m) {
  const auto setting = [&](size_t index) {
    const Value* value = m.node().input(index);
    Need("constant_scales", !value || value->constant(), "its scales or sizes are computed");
    return value ? value->constant() : nullptr;
  };
  Expr x = m.input();
  const std::vector<ResizeAxis> axes =
      ResizeAxes(m.node(), FixedShape(x), setting(1), setting(2), setting(3));
  for (int64_t axis = std::ssize(axes) - 1; axis >= 0; --axis) {
    if (!axes[axis].IsIdentity()) x = ResizeAlong(m, x, axis, axes[axis]);
  }
  return {x};
}

}  // namespace

Legalizer ResizeLegalizer() {
  using enum Aspect;
  return {"resize_legalize_pass",
          "Resizes by a Gather or a matrix product per axis, in a mode that a chip lacks.",
          "Resize(x, mode=\"cubic\")",
          "MatMul(rows, MatMul(x, columns))",
          {"constant_scales", "fixed_sizes", "stays_inside", "float_type", "small_matrix"},
          Legalize,
          {{{"Resize"}, {kOperator, kOpset, kAttribute, kRank, kSpatialRank, kResizedAxes}}}};
}

}  // namespace tenon::legalize
