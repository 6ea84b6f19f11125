// A transposed convolution is the sum of those with the boxes of its kernel, each shifted to where
// its box lies in the window.
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/tiles.h"

namespace tenon::legalize {
namespace {

Exprs Legalize(PieceEmitter& m) {
  const Geometry geometry = GeometryOf(m.node());
  Expr sum;
  for (const Tile& tile : CutKernel(m, m.input(1), geometry)) {
    Expr part = m.input(0).Apply("ConvTranspose", {tile.weights},
                                 {{"group", m.node().Int("group")},
                                  {"strides", geometry.strides},
                                  {"dilations", tile.dilations}});
    // The node's own padding is what it cuts off its result.
    Ints before = tile.before;
    Ints after = tile.after;
    for (size_t i = 0; i < geometry.rank(); ++i) {
      before[i] -= geometry.before[i];
      after[i] -= geometry.after[i];
    }
    part = m.PadOrCrop(part, before, after);
    sum = sum ? sum + part : part;
  }
  return {m.input(2) ? sum + m.PerChannel(m.input(2), sum.rank()) : sum};
}

}  // namespace

Legalizer ConvTransposeLegalizer() {
  using enum Aspect;
  return {"conv_transpose_legalize_pass",
          "Splits a transposed convolution whose kernel is too large or dilated for a chip.",
          "ConvTranspose(x, w[.., 2], dilations=[3])",
          "Pad(ConvTranspose(x, w[.., :1]), [0, 3]) + Pad(ConvTranspose(x, w[.., 1:]), [3, 0])",
          {"fixed_sizes"},
          Legalize,
          {{{"ConvTranspose"}, {kKernel, kDilation, kUniformDilation}}}};
}

}  // namespace tenon::legalize
