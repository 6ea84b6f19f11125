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
HWY_INLINE void DepthwiseTile(const WindowRow& row, const float* weights, const SumEnds& ends,
                              int64_t pixel, int64_t channel, float* y) {
  const int64_t channels = row.channels, lanes = channels - channel, tap_step = row.tap_step;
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
    const float* w = weights + (line.first_tap + span.first_tap) * channels + channel;
    for (int64_t left = span.taps; left > 0; --left, x += tap_step, w += channels) {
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
      const int64_t at = (pixel + p) * channels + channel + v * kLanes;
      const Vec sum =
          residual ? sums[p][v] + LoadVector<kVectors>(residual + at, lanes) : sums[p][v];
      StoreUpTo(AtMost(AtLeast(sum, low), high), y + at, kVectors == 1 ? lanes : kLanes);
    }
  }
}

template <int kPixels>
HWY_NOINLINE void DepthwisePixels(const WindowRow& row, const float* weights, const SumEnds& ends,
                                  int64_t pixel, float* y) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= row.channels; channel += 4 * kLanes) {
    DepthwiseTile<kPixels, 4>(row, weights, ends, pixel, channel, y);
  }
  if (channel + 2 * kLanes <= row.channels) {
    DepthwiseTile<kPixels, 2>(row, weights, ends, pixel, channel, y);
    channel += 2 * kLanes;
  }
  for (; channel < row.channels; channel += kLanes) {
    DepthwiseTile<kPixels, 1>(row, weights, ends, pixel, channel, y);
  }
}

void Depthwise(const WindowRow& row, const float* weights, const SumEnds& ends, float* y) {
  if (SweepDepthwise(row, weights, ends, y)) return;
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
    routine(row, weights, ends, pixel, y);
    pixel += count;
  }
  ends.activation.then.InPlace(y, 1, pixels * row.channels, 0);
}

// The polynomials are evaluated at 0, +-kA, +-kB and infinity. Points close to 1 in size lose less
// to rounding than whole numbers do.
constexpr float kA = 0.625f, kB = 1.5f, kA2 = kA * kA, kB2 = kB * kB;

// Each transform works along one axis, between arrays of vectors with the given steps.
using Transform = void (*)(const Vec* from, int from_step, Vec* to, int to_step);

HWY_INLINE void TransformWeights(const Vec* g, int step, Vec* to, int to_step) {
  to[0] = g[0] * Splat(1 / (kA2 * kB2));
  to[5 * to_step] = g[2 * step];
  const auto pair = [&](float point, float other, Vec* both) HWY_ATTR {
    const Vec scale = Splat(1 / (2 * point * point * (point * point - other * other)));
    const Vec even = hn::MulAdd(g[2 * step], Splat(point * point), g[0]);
    both[0] = hn::MulAdd(g[step], Splat(point), even) * scale;
    both[to_step] = hn::NegMulAdd(g[step], Splat(point), even) * scale;
  };
  pair(kA, kB, to + to_step);
  pair(kB, kA, to + 3 * to_step);
}

HWY_INLINE void TransformInput(const Vec* d, int step, Vec* to, int to_step) {
  const Vec d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step],
            d5 = d[5 * step];
  to[0] = hn::MulAdd(d0, Splat(kA2 * kB2), hn::NegMulAdd(d2, Splat(kA2 + kB2), d4));
  to[5 * to_step] = hn::MulAdd(d1, Splat(kA2 * kB2), hn::NegMulAdd(d3, Splat(kA2 + kB2), d5));
  const auto pair = [&](float point, float other, Vec* both) HWY_ATTR {
    const Vec even = hn::NegMulAdd(d2, Splat(other * other), d4);
    const Vec odd = hn::NegMulAdd(d1, Splat(other * other), d3);
    both[0] = hn::MulAdd(odd, Splat(point), even);
    both[to_step] = hn::NegMulAdd(odd, Splat(point), even);
  };
  pair(kA, kB, to + to_step);
  pair(kB, kA, to + 3 * to_step);
}

HWY_INLINE void TransformOutput(const Vec* m, int step, Vec* to, int to_step) {
  const Vec even_a = m[step] + m[2 * step], odd_a = m[step] - m[2 * step];
  const Vec even_b = m[3 * step] + m[4 * step], odd_b = m[3 * step] - m[4 * step];
  to[0] = m[0] + even_a + even_b;
  to[to_step] = hn::MulAdd(odd_a, Splat(kA), odd_b * Splat(kB));
  to[2 * to_step] = hn::MulAdd(even_a, Splat(kA2), even_b * Splat(kB2));
  to[3 * to_step] =
      hn::MulAdd(odd_a, Splat(kA2 * kA), hn::MulAdd(odd_b, Splat(kB2 * kB), m[5 * step]));
}

// From `kFrom` by `kFrom` values, given by `read(row, column)`, to `kTo` by `kTo`, given to
// `write`.
template <int kFrom, int kTo, Transform kTransform, typename Read, typename Write>
HWY_INLINE void TransformTile(Read read, Write write) {
  Vec half[kTo * kFrom];
  for (int column = 0; column < kFrom; ++column) {
    Vec values[kFrom];
#pragma GCC unroll 6
    for (int row = 0; row < kFrom; ++row) values[row] = read(row, column);
    kTransform(values, 1, half + column, kFrom);
  }
  for (int row = 0; row < kTo; ++row) {
    Vec values[kTo];
    kTransform(half + row * kFrom, 1, values, 1);
#pragma GCC unroll 6
    for (int column = 0; column < kTo; ++column) write(row, column, values[column]);
  }
}

HWY_FLATTEN void WinogradWeights(const float* taps, int64_t size, float* points,
                                 int64_t point_step) {
  for (int64_t i = 0; i < size; i += kLanes) {
    TransformTile<3, kWinogradSide, TransformWeights>(
        [=](int row, int column)
            HWY_ATTR { return LoadUpTo(taps + (row * 3 + column) * size + i, size - i); },
        [=](int row, int column, Vec value) HWY_ATTR {
          StoreUpTo(value, points + (row * kWinogradSide + column) * point_step + i, size - i);
        });
  }
}

HWY_FLATTEN float WinogradInput(const float* const* pixels, int64_t channels, float* points,
                                int64_t point_step) {
  Vec squares = Splat(0), of_column = squares;
  for (int64_t i = 0; i < channels; i += kLanes) {
    TransformTile<kWinogradSide, kWinogradSide, TransformInput>(
        [=, &squares, &of_column](int row, int column) HWY_ATTR {
          const Vec value = LoadUpTo(pixels[row * kWinogradSide + column] + i, channels - i);
          // Each column has a sum of its own, to hide the latency.
          of_column = row == 0 ? value * value : hn::MulAdd(value, value, of_column);
          if (row == kWinogradSide - 1) squares = squares + of_column;
          return value;
        },
        [=](int row, int column, Vec value) HWY_ATTR {
          StoreUpTo(value, points + (row * kWinogradSide + column) * point_step + i, channels - i);
        });
  }
  return hn::ReduceSum(kTag, squares);
}

float SumOfSquares(const float* pixel, int64_t channels) {
  Vec squares = Splat(0);
  for (int64_t i = 0; i < channels; i += kLanes) {
    const Vec value = LoadUpTo(pixel + i, channels - i);
    squares = hn::MulAdd(value, value, squares);
  }
  return hn::ReduceSum(kTag, squares);
}

HWY_FLATTEN void WinogradOutput(const float* points, int64_t point_step, int64_t channels,
                                const SumEnds& ends, int64_t height, int64_t width, float* y,
                                int64_t row_step) {
  const Vec low = Splat(ends.activation.low), high = Splat(ends.activation.high);
  const float* residual = ends.residual;
  for (int64_t i = 0; i < channels; i += kLanes) {
    const int64_t lanes = channels - i;
    const Vec bias = ends.bias ? LoadUpTo(ends.bias + i, lanes) : Splat(0);
    TransformTile<kWinogradSide, kWinogradTile, TransformOutput>(
        [=](int row, int column) HWY_ATTR {
          return LoadUpTo(points + (row * kWinogradSide + column) * point_step + i, lanes);
        },
        [=](int row, int column, Vec value) HWY_ATTR {
          if (row >= height || column >= width) return;
          const int64_t at = row * row_step + column * channels + i;
          const Vec sum = residual ? value + bias + LoadUpTo(residual + at, lanes) : value + bias;
          StoreUpTo(AtMost(AtLeast(sum, low), high), y + at, lanes);
        });
  }
  ends.activation.then.InPlace(y, height, width * channels, row_step);
}

}  // namespace

void GetWindowRoutines(WindowRoutines& routines) {
  routines = {Pool<false>,   Pool<true>,     Depthwise,   WinogradWeights,
              WinogradInput, WinogradOutput, SumOfSquares};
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
