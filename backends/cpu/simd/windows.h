// Vector routines for sliding windows over images whose channels are last. Each runs on the calling
// thread. Offsets and steps are in floats.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// Along one axis, the taps of one position that lie within the image.
struct TapSpan {
  // Of the pixel under the first of them.
  int64_t offset;
  int64_t first_tap;
  int64_t taps;
  // The count that an average divides by.
  float counted;
};

// A row of the image that a window covers, and the number of its first tap in the whole window.
struct WindowLine {
  const float* pixels;
  int64_t first_tap;
};

// How a window without gaps moves along a line of `pixels`. It has no taps if it has gaps.
struct Sweep {
  int64_t taps = 0;
  int64_t stride = 0;
  int64_t pad = 0;
  int64_t pixels = 0;
};

// What one row of the result is made from.
struct WindowRow {
  int64_t channels;
  int64_t tap_step;
  // One per pixel of the result.
  std::span<const TapSpan> spans;
  std::span<const WindowLine> lines;
  // The product of the other axes' counts.
  float counted;
  Sweep sweep;
  // A pixel of padding.
  const float* zeros;
};

// How a convolution's sums start and end. Both pointers may be null; the residual may be the
// result.
struct SumEnds {
  const float* bias;
  const float* residual;
  Epilogue activation;
};

// Winograd's F(4x4, 3x3) makes a tile of 4 by 4 results from 6 by 6 pixels, with 36 products per
// pair of channels in place of 144.
inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradSide = 6;
inline constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;

struct WindowRoutines {
  void (*max_pool)(const WindowRow& row, float* y);
  void (*average_pool)(const WindowRow& row, float* y);
  // `weights` is [taps, channels].
  void (*depthwise)(const WindowRow& row, const float* weights, const SumEnds& ends, float* y);

  // From 9 arrays of `size`, one per tap, to 36, one per point, that are `point_step` apart.
  void (*winograd_weights)(const float* taps, int64_t size, float* points, int64_t point_step);
  // From 36 pixels, row by row, to the 36 points. Returns the sum of the pixels' squares.
  float (*winograd_input)(const float* const* pixels, int64_t channels, float* points,
                          int64_t point_step);
  // From the 36 points to the first `height` by `width` results of a tile. The residual is laid out
  // like `y`.
  void (*winograd_output)(const float* points, int64_t point_step, int64_t channels,
                          const SumEnds& ends, int64_t height, int64_t width, float* y,
                          int64_t row_step);
  float (*sum_of_squares)(const float* pixel, int64_t channels);
};

const WindowRoutines& Windows();

// `depthwise` for the usual windows, which loads each pixel once for all the taps that cover it.
// False, with nothing done, for any other.
bool SweepDepthwise(const WindowRow& row, const float* weights, const SumEnds& ends, float* y);

}  // namespace tenon::cpu
