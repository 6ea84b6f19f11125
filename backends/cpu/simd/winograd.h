// Vector routines for Winograd's F(4x4, 3x3), which makes a tile of 4 by 4 results from 6 by 6
// pixels, with 36 products per pair of channels in place of 144. Channels are last, and steps are
// in floats.
#pragma once

#include <cstdint>

#include "backends/cpu/simd/windows.h"

namespace tenon::cpu {

inline constexpr int kWinogradTaps = 9;
inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradSide = 6;
inline constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;

// The transformed pixels or the sums of some tiles.
struct TilePoints {
  float* data;
  int64_t tile_step;
  int64_t point_step;
  // From one vector of channels to the next.
  int64_t vector_step;

  TilePoints From(int64_t tile) const {
    return {data + tile * tile_step, tile_step, point_step, vector_step};
  }
};

// The results of a tile that are wanted. A residual is laid out alike.
struct TileResults {
  float* y;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t row_step;
  int64_t pixel_step;
};

// For each point, a product of [tiles, inputs] and one panel of outputs. Both TilePoints have a
// point step of one vector, and a vector step of 36.
struct PointProducts {
  int64_t tiles;
  int64_t inputs;
  TilePoints points;
  // [inputs, 9 taps, one vector].
  const float* taps;
  TilePoints sums;
};

struct WinogradRoutines {
  // From 9 arrays of `size`, one per tap, to 36, one per point, that are `point_step` apart.
  void (*transform_weights)(const float* taps, int64_t size, float* points, int64_t point_step);
  // From 36 pixels, row by row, to the first tile's points. Returns the sum of the pixels' squares.
  float (*transform_input)(const float* const* pixels, int64_t channels, const TilePoints& points);
  void (*transform_output)(const TilePoints& sums, const SumEnds& ends, const TileResults& results);
  float (*sum_of_squares)(const float* pixel, int64_t channels);
  // Transforms the weights in registers, once for each `tiles_in_registers` tiles.
  void (*multiply_taps)(const PointProducts& products);
  int64_t tiles_in_registers;
};

const WinogradRoutines& Winograd();

}  // namespace tenon::cpu
