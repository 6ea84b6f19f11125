// What the passes for sliding windows share.
#pragma once

#include <vector>

#include "backends/accelerator/legalize/piece_emitter.h"

namespace tenon::legalize {

// A Window whose kernel and padding are numbers.
struct Geometry {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints before;
  Ints after;

  size_t rank() const { return kernel.size(); }
  Ints Pads() const;
};

// Of a convolution, transposed or not, or a pool. It needs "fixed_sizes".
Geometry GeometryOf(const Node& node);

// A box of a kernel's taps.
struct Tile {
  Expr weights;
  // The pixels that the whole window covers before the box, and after it.
  Ints before;
  Ints after;
  Ints dilations;
};

// Cuts `weights` into boxes whose size and dilation the chip takes for the node's operator. Along
// an axis whose dilation it refuses, each box has one tap, for which dilation means nothing.
std::vector<Tile> CutKernel(PieceEmitter& m, Expr weights, const Geometry& geometry);

}  // namespace tenon::legalize
