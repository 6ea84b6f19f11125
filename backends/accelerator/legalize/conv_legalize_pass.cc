// A convolution is linear in its kernel, so it is the sum of the convolutions with the boxes of
// that kernel, each over the part of the input that its box sees.
//
// A stride s shrinks a kernel first: with each run of s pixels moved into the channels, of input
// and weights alike, k taps become ceil(k / s) at stride 1. A patch embedding is left with one tap,
// and is a matrix product.
#include <algorithm>

#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/tiles.h"

namespace tenon::legalize {
namespace {

// [n, c, h * p, w * q] to [n, c * p * q, h, w], for `blocks` of {p, q}.
Expr BlocksToChannels(PieceEmitter& m, Expr x, const Ints& blocks) {
  Dims split = {x.dim(0) * x.dim(1)};
  Dims result = {x.dim(0), x.dim(1) * ElementCount(blocks)};
  Ints order = {0};
  Ints places;
  for (int64_t i = 0; i < std::ssize(blocks); ++i) {
    result.push_back(FloorDiv(x.dim(2 + i), blocks[i]));
    places.push_back(std::ssize(split));
    order.push_back(std::ssize(split) + 1);
    split.insert(split.end(), {result.back(), blocks[i]});
  }
  order.insert(order.end(), places.begin(), places.end());
  return m.Reshape(m.Transpose(m.Reshape(x, split), order), result);
}

// Takes the strides and the padding out of `geometry`, if that shortens a kernel which is too long.
void AbsorbStrides(PieceEmitter& m, Expr& x, Expr& w, Geometry& geometry) {
  const Dims& output = ShapeOf(m.node().output());
  const Bounds taps = m.profile().BoundsOf("Conv", Aspect::kKernel);
  if (!ToNumbers(Dims(ShapeOf(x).begin() + 1, ShapeOf(x).end()))) return;
  const Ints none(geometry.rank(), 0);
  Ints blocks(geometry.rank(), 1);
  Ints zero_taps = none;
  Geometry absorbed = geometry;
  bool helps = false;
  for (size_t i = 0; i < geometry.rank(); ++i) {
    const int64_t stride = geometry.strides[i];
    if (stride == 1 || geometry.dilations[i] != 1) continue;
    helps = helps || !taps.Holds(static_cast<double>(geometry.kernel[i]));
    blocks[i] = stride;
    absorbed.strides[i] = 1;
    absorbed.kernel[i] = (geometry.kernel[i] + stride - 1) / stride;
    zero_taps[i] = absorbed.kernel[i] * stride - geometry.kernel[i];
    const int64_t length = (Fixed(output[2 + i]) + absorbed.kernel[i] - 1) * stride;
    absorbed.after[i] = length - geometry.before[i] - Fixed(ShapeOf(x)[2 + i]);
  }
  if (!helps) return;
  x = BlocksToChannels(m, m.PadOrCrop(x, absorbed.before, absorbed.after), blocks);
  w = BlocksToChannels(m, m.PadOrCrop(w, none, zero_taps), blocks);
  geometry = {absorbed.kernel, absorbed.strides, absorbed.dilations, none, none};
}

Expr AsMatrixProduct(PieceEmitter& m, Expr x, Expr w) {
  Dims shape = ShapeOf(x);
  const Expr pixels =
      m.Reshape(x, {shape[0], shape[1], Product(Dims(shape.begin() + 2, shape.end()))});
  Expr y = m.Reshape(w, {w.dim(0), w.dim(1)}).Apply("MatMul", {pixels});
  if (m.input(2)) y = y + m.PerChannel(m.input(2), y.rank());
  shape[1] = w.dim(0);
  return m.Reshape(y, shape);
}

Exprs Legalize(PieceEmitter& m) {
  Expr x = m.input(0);
  Expr w = m.input(1);
  const int64_t group = m.node().Int("group");
  Geometry geometry = GeometryOf(m.node());
  AbsorbStrides(m, x, w, geometry);
  const Ints ones(geometry.rank(), 1);
  if (x.value() != m.node().input(0) && geometry.kernel == ones && geometry.strides == ones &&
      group == 1 && m.profile().Has("MatMul")) {
    return {AsMatrixProduct(m, x, w)};
  }

  const std::vector<Tile> tiles = CutKernel(m, w, geometry);
  Attributes attributes = {
      {"group", group}, {"strides", geometry.strides}, {"dilations", tiles[0].dilations}};
  if (tiles.size() == 1) {
    attributes.Set("pads", geometry.Pads());
  } else {
    x = m.PadOrCrop(x, geometry.before, geometry.after);
  }
  Expr sum;
  for (const Tile& tile : tiles) {
    Expr seen = x;
    for (size_t i = 0; i < geometry.rank(); ++i)
      seen = m.Crop(seen, static_cast<int64_t>(2 + i), tile.before[i], tile.after[i]);
    const Expr part = seen.Apply("Conv", {tile.weights, sum ? Expr() : m.input(2)}, attributes);
    sum = sum ? sum + part : part;
  }
  return {sum};
}

}  // namespace

Legalizer ConvLegalizer() {
  using enum Aspect;
  return {"conv_legalize_pass",
          "Splits a kernel that is too large or unevenly dilated for a chip. Strides move into the "
          "channels first, so a patch embedding becomes a matrix product.",
          "Conv(x, w[.., 11])",
          "Conv(x[.., :-2], w[.., :9]) + Conv(x[.., 9:], w[.., 9:])",
          {"fixed_sizes"},
          Legalize,
          {{{"Conv"}, {kKernel, kDilation, kUniformDilation}}}};
}

}  // namespace tenon::legalize
