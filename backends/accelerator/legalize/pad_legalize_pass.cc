// Padding is a Concat: of constant blocks, or of slices of the operand itself.
#include <algorithm>

#include "backends/accelerator/legalize/legalizer.h"
#include "ops/tensor/slicing.h"

namespace tenon::legalize {
namespace {

// The element that a position off either end copies.
int64_t Source(std::string_view mode, int64_t position, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

Expr WithCopies(PieceEmitter& m, Expr x, int64_t axis, int64_t before, int64_t after) {
  const int64_t size = Fixed(x.dim(axis));
  NeedSmallTable({before + size + after});
  Ints positions;
  for (int64_t position = -before; position < size + after; ++position)
    positions.push_back(Source(m.node().String("mode"), position, size));
  return m.Take(x, axis, positions);
}

Expr WithConstant(PieceEmitter& m, Expr x, int64_t axis, int64_t before, int64_t after) {
  const Expr fill = m.input(2) ? m.input(2) : m.Scalar(x.dtype(), 0);
  const auto block = [&](int64_t size) {
    Dims shape = ShapeOf(x);
    shape[axis] = size;
    Ints sizes;
    for (const Dim& dim : shape) sizes.push_back(Fixed(dim));
    NeedSmallTable(sizes);
    return fill.Apply("Expand", {m.IntList(sizes)});
  };
  Exprs parts;
  if (before > 0) parts.push_back(block(before));
  parts.push_back(x);
  if (after > 0) parts.push_back(block(after));
  return Concat(parts, axis);
}

Exprs Legalize(PieceEmitter& m) {
  const std::optional<PadAmounts> amounts = ResolvePad(m.node());
  const std::optional<Ints> before = amounts ? ToNumbers(amounts->before) : std::nullopt;
  const std::optional<Ints> after = amounts ? ToNumbers(amounts->after) : std::nullopt;
  Need("constant_pads", before && after, "its amounts are computed");
  const auto pad = m.node().String("mode") == "constant" ? WithConstant : WithCopies;
  Expr x = m.input();
  for (int64_t axis = 0; axis < std::ssize(*before); ++axis) {
    const int64_t front = std::max<int64_t>((*before)[axis], 0);
    const int64_t back = std::max<int64_t>((*after)[axis], 0);
    x = m.Crop(x, axis, front - (*before)[axis], back - (*after)[axis]);
    if (front > 0 || back > 0) x = pad(m, x, axis, front, back);
  }
  return {x};
}

}  // namespace

Legalizer PadLegalizer() {
  using enum Aspect;
  return {"pad_legalize_pass",
          "Pads by slices and Concat, in a mode or along an axis that a chip's Pad lacks.",
          "Pad(x, [1, 1], mode=\"reflect\")",
          "Concat(x[1:2], x, x[-2:-1])",
          {"constant_pads", "fixed_sizes"},
          Legalize,
          {{{"Pad"}, {kOperator, kOpset, kAttribute, kRank, kPadsLastTwoAxes}}}};
}

}  // namespace tenon::legalize
