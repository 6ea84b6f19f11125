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
};

// How a convolution's sums start and end. Both pointers may be null; the residual may be the
// result.
struct SumEnds {
  const float* bias;
  const float* residual;
  Epilogue activation;
};

// The weights of the first `channels` of a row's pixels, tap by tap. `step` leads from tap to tap,
// and from pixel to pixel of the result and the residual.
struct DepthwiseFilter {
  const float* weights;
  int64_t channels;
  int64_t step;
};

struct WindowRoutines {
  void (*max_pool)(const WindowRow& row, float* y);
  void (*average_pool)(const WindowRow& row, float* y);
  void (*depthwise)(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends,
                    float* y);
};

const WindowRoutines& Windows();

// `depthwise` for the usual windows, which loads each pixel once for all the taps that cover it.
// False, with nothing done, for any other.
bool SweepDepthwise(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends,
                    float* y);

}  // namespace tenon::cpu
