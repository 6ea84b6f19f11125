#include <algorithm>

#include "backends/cpu/simd/isa.h"
#include "backends/cpu/simd/windows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/depthwise.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLeastPixels = 5, kMostPixels = 8;

// `count` results from `first` on, which is at most `kPixels`, a vector of channels at a time.
template <int kTaps, int kStride, int kPixels>
HWY_FLATTEN void SweepTile(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends,
                           int64_t first, int64_t count, float* y) {
  constexpr int kCovered = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = filter.channels, step = filter.step, pixel_step = row.channels;
  const int64_t start = first * kStride - row.sweep.pad;
  // A bit for each covered pixel that lies within the line.
  const auto below = [start](int64_t pixel) {
    return (uint32_t{1} << std::clamp<int64_t>(pixel - start, 0, kCovered)) - 1;
  };
  const uint32_t inside = below(row.sweep.pixels) & ~below(0);
  const std::span<const WindowLine> lines = row.lines;
  const float *bias = ends.bias, *residual = ends.residual;
  const float low = ends.activation.low, high = ends.activation.high;
  for (int64_t next = 0; next < channels; next += kLanes) {
    // A last, ragged vector is made from further back, and overlaps the one before.
    const int64_t channel = std::min(next, channels - kLanes);
    Vec sums[kPixels];
#pragma GCC unroll 8
    for (Vec& sum : sums) sum = bias ? hn::LoadU(kTag, bias + channel) : Splat(0);
    for (const WindowLine& line : lines) {
      const float* w = filter.weights + line.first_tap * step + channel;
      const float* x = line.pixels + channel;
      int64_t offset = start * pixel_step;
      Vec taps[kTaps];
#pragma GCC unroll 8
      for (int t = 0; t < kTaps; ++t) taps[t] = hn::LoadU(kTag, w + t * step);
#pragma GCC unroll 32
      for (int j = 0; j < kCovered; ++j, offset += pixel_step) {
        if (HWY_UNLIKELY((inside >> j & 1) == 0)) continue;
        const Vec pixel = hn::LoadU(kTag, x + offset);
#pragma GCC unroll 8
        for (int p = 0; p < kPixels; ++p) {
          const int t = j - p * kStride;
          if (t >= 0 && t < kTaps) sums[p] = Accumulate(taps[t], pixel, sums[p]);
        }
      }
    }
    int64_t at = first * step + channel;
#pragma GCC unroll 8
    for (int p = 0; p < kPixels; ++p, at += step) {
      if (p >= count) break;
      const Vec sum = residual ? sums[p] + hn::LoadU(kTag, residual + at) : sums[p];
      hn::StoreU(AtMost(AtLeast(sum, Splat(low)), Splat(high)), kTag, y + at);
    }
  }
}

template <int kTaps, int kStride>
void SweepRow(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends, float* y) {
  const int64_t pixels = std::ssize(row.spans);
  for (int64_t first = 0, tiles = hwy::DivCeil(pixels, kMostPixels); tiles > 0; --tiles) {
    const int64_t count = hwy::DivCeil(pixels - first, tiles);
    const auto tile = count <= kLeastPixels ? SweepTile<kTaps, kStride, kLeastPixels>
                      : count < kMostPixels ? SweepTile<kTaps, kStride, kMostPixels - 1>
                                            : SweepTile<kTaps, kStride, kMostPixels>;
    tile(row, filter, ends, first, count, y);
    first += count;
  }
  ends.activation.then.InPlace(y, pixels, filter.channels, filter.step);
}

}  // namespace

bool SweepUsualWindow(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends,
                      float* y) {
  const int64_t taps = row.sweep.taps, stride = row.sweep.stride;
  const auto sweep = taps == 3 && stride == 1   ? SweepRow<3, 1>
                     : taps == 3 && stride == 2 ? SweepRow<3, 2>
                     : taps == 5 && stride == 1 ? SweepRow<5, 1>
                     : taps == 5 && stride == 2 ? SweepRow<5, 2>
                     : taps == 7 && stride == 1 ? SweepRow<7, 1>
                                                : nullptr;
  // Where the result takes the residual's place, no channel can be made twice.
  const bool overlaps_safely = filter.channels % kLanes == 0 || ends.residual != y;
  if (!sweep || filter.channels < kLanes || !overlaps_safely ||
      std::ssize(row.spans) < kLeastPixels - 1) {
    return false;
  }
  sweep(row, filter, ends, y);
  return true;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(SweepUsualWindow);

bool SweepDepthwise(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends,
                    float* y) {
  static const auto kSweep = HWY_DISPATCH_TABLE(SweepUsualWindow)[DispatchIndex()];
  return kSweep(row, filter, ends, y);
}

}  // namespace tenon::cpu
#endif
