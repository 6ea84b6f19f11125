#include "backends/cpu/simd/windows.h"

#include <cmath>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// A tile of one vector may be ragged; wider ones are whole.
template <int kVectors>
HWY_INLINE Vec LoadVector(const float* from, int64_t lanes) {
  return kVectors == 1 ? LoadUpTo(from, lanes) : hn::LoadU(kTag, from);
}

template <bool kAverages, int kVectors>
HWY_INLINE void PoolPixel(const WindowRow& row, const TapSpan& span, int64_t channel, float* y) {
  const int64_t lanes = row.channels - channel;
  Vec totals[kVectors];
#pragma GCC unroll 4
  for (Vec& total : totals) total = Splat(kAverages ? 0 : -INFINITY);
  for (const WindowLine& line : row.lines) {
    const float* x = line.pixels + span.offset + channel;
    for (int64_t tap = 0; tap < span.taps; ++tap, x += row.tap_step) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Vec value = LoadVector<kVectors>(x + v * kLanes, lanes);
        totals[v] = kAverages ? totals[v] + value : Larger(value, totals[v]);
      }
    }
  }
  const Vec counted = Splat(span.counted * row.counted);
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    StoreUpTo(kAverages ? totals[v] / counted : totals[v], y + channel + v * kLanes, lanes);
  }
}

template <bool kAverages>
void Pool(const WindowRow& row, float* y) {
  for (const TapSpan& span : row.spans) {
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= row.channels; channel += 4 * kLanes) {
      PoolPixel<kAverages, 4>(row, span, channel, y);
    }
    for (; channel < row.channels; channel += kLanes)
      PoolPixel<kAverages, 1>(row, span, channel, y);
    y += row.channels;
  }
}

// `kPixels` neighbours from `pixel` on, which have the same taps, by `kVectors` of channels.
template <int kPixels, int kVectors>
HWY_INLINE void DepthwiseTile(const WindowRow& row, const DepthwiseFilter& filter,
                              const SumEnds& ends, int64_t pixel, int64_t channel, float* y) {
  const int64_t step = filter.step, lanes = filter.channels - channel, tap_step = row.tap_step;
  const TapSpan& span = row.spans[pixel];
  const int64_t pixel_step = kPixels > 1 ? row.spans[pixel + 1].offset - span.offset : 0;
  Vec sums[kPixels][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vec bias =
        ends.bias ? LoadVector<kVectors>(ends.bias + channel + v * kLanes, lanes) : Splat(0);
#pragma GCC unroll 4
    for (int p = 0; p < kPixels; ++p) sums[p][v] = bias;
  }
  for (const WindowLine& line : row.lines) {
    const float* x = line.pixels + span.offset + channel;
    const float* w = filter.weights + (line.first_tap + span.first_tap) * step + channel;
    for (int64_t left = span.taps; left > 0; --left, x += tap_step, w += step) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Vec weight = LoadVector<kVectors>(w + v * kLanes, lanes);
#pragma GCC unroll 4
        for (int p = 0; p < kPixels; ++p) {
          const Vec value = LoadVector<kVectors>(x + p * pixel_step + v * kLanes, lanes);
          sums[p][v] = hn::MulAdd(weight, value, sums[p][v]);
        }
      }
    }
  }
  const Vec low = Splat(ends.activation.low), high = Splat(ends.activation.high);
  const float* residual = ends.residual;
#pragma GCC unroll 4
  for (int p = 0; p < kPixels; ++p) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = (pixel + p) * step + channel + v * kLanes;
      const Vec sum =
          residual ? sums[p][v] + LoadVector<kVectors>(residual + at, lanes) : sums[p][v];
      StoreUpTo(AtMost(AtLeast(sum, low), high), y + at, kVectors == 1 ? lanes : kLanes);
    }
  }
}

template <int kPixels>
HWY_NOINLINE void DepthwisePixels(const WindowRow& row, const DepthwiseFilter& filter,
                                  const SumEnds& ends, int64_t pixel, float* y) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= filter.channels; channel += 4 * kLanes) {
    DepthwiseTile<kPixels, 4>(row, filter, ends, pixel, channel, y);
  }
  if (channel + 2 * kLanes <= filter.channels) {
    DepthwiseTile<kPixels, 2>(row, filter, ends, pixel, channel, y);
    channel += 2 * kLanes;
  }
  for (; channel < filter.channels; channel += kLanes) {
    DepthwiseTile<kPixels, 1>(row, filter, ends, pixel, channel, y);
  }
}

void Depthwise(const WindowRow& row, const DepthwiseFilter& filter, const SumEnds& ends, float* y) {
  if (SweepDepthwise(row, filter, ends, y)) return;
  const int64_t pixels = std::ssize(row.spans);
  // Both ends of a span only ever move one way, so the pixels between two alike are alike too.
  const auto alike = [&](int64_t a, int64_t b) {
    return b < pixels && row.spans[a].taps == row.spans[b].taps &&
           row.spans[a].first_tap == row.spans[b].first_tap;
  };
  for (int64_t pixel = 0; pixel < pixels;) {
    const int64_t count = alike(pixel, pixel + 2) ? 3 : alike(pixel, pixel + 1) ? 2 : 1;
    const auto routine = count == 3   ? DepthwisePixels<3>
                         : count == 2 ? DepthwisePixels<2>
                                      : DepthwisePixels<1>;
    routine(row, filter, ends, pixel, y);
    pixel += count;
  }
  ends.activation.then.InPlace(y, pixels, filter.channels, filter.step);
}

}  // namespace

void GetWindowRoutines(WindowRoutines& routines) {
  routines = {Pool<false>, Pool<true>, Depthwise};
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(GetWindowRoutines);

const WindowRoutines& Windows() {
  static const WindowRoutines kRoutines = [] {
    WindowRoutines routines;
    HWY_DISPATCH_TABLE(GetWindowRoutines)[DispatchIndex()](routines);
    return routines;
  }();
  return kRoutines;
}

}  // namespace tenon::cpu
#endif
