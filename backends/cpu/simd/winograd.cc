#include "backends/cpu/simd/winograd.h"

#include <algorithm>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-kA, +-kB and infinity. Points close to 1 in size lose less
// to rounding than whole numbers do.
constexpr float kA = 0.625f, kB = 1.5f, kA2 = kA * kA, kB2 = kB * kB;

// Each transform works along one axis, between arrays of vectors with the given steps.
using Transform = void (*)(const Vec* from, int from_step, Vec* to, int to_step);

// What the weights' polynomial is multiplied by at `point`, beside the `other` pair of points.
constexpr float ScaleAt(float point, float other) {
  return 1 / (2 * point * point * (point * point - other * other));
}
constexpr float kScales[] = {1 / (kA2 * kB2), ScaleAt(kA, kB), ScaleAt(kA, kB),
                             ScaleAt(kB, kA), ScaleAt(kB, kA), 1};

HWY_INLINE void TransformWeights(const Vec* g, int step, Vec* to, int to_step) {
  to[0] = g[0] * Splat(kScales[0]);
  to[5 * to_step] = g[2 * step];
  const auto pair = [&](float point, float other, Vec* both) HWY_ATTR {
    const Vec scale = Splat(ScaleAt(point, other));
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

HWY_FLATTEN float WinogradInput(const float* const* pixels, int64_t channels,
                                const TilePoints& to) {
  const int64_t point_step = to.point_step, vector_step = to.vector_step;
  float* points = to.data;
  Vec squares = Splat(0), of_column = squares;
  for (int64_t i = 0; i < channels; i += kLanes, points += vector_step) {
    TransformTile<kWinogradSide, kWinogradSide, TransformInput>(
        [=, &squares, &of_column](int row, int column) HWY_ATTR {
          const Vec value = LoadUpTo(pixels[row * kWinogradSide + column] + i, channels - i);
          // Each column has a sum of its own, to hide the latency.
          of_column = row == 0 ? value * value : hn::MulAdd(value, value, of_column);
          if (row == kWinogradSide - 1) squares = squares + of_column;
          return value;
        },
        [=](int row, int column, Vec value) HWY_ATTR {
          StoreUpTo(value, points + (row * kWinogradSide + column) * point_step, channels - i);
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

HWY_FLATTEN void WinogradOutput(const TilePoints& sums, const SumEnds& ends,
                                const TileResults& results) {
  const Vec low = Splat(ends.activation.low), high = Splat(ends.activation.high);
  const float *residual = ends.residual, *points = sums.data;
  const int64_t point_step = sums.point_step;
  const TileResults to = results;
  for (int64_t i = 0; i < to.channels; i += kLanes, points += sums.vector_step) {
    const int64_t lanes = to.channels - i;
    const Vec bias = ends.bias ? LoadUpTo(ends.bias + i, lanes) : Splat(0);
    TransformTile<kWinogradSide, kWinogradTile, TransformOutput>(
        [=](int row, int column) HWY_ATTR {
          return LoadUpTo(points + (row * kWinogradSide + column) * point_step, lanes);
        },
        [=](int row, int column, Vec value) HWY_ATTR {
          if (row >= to.height || column >= to.width) return;
          const int64_t at = row * to.row_step + column * to.pixel_step + i;
          const Vec sum = residual ? value + bias + LoadUpTo(residual + at, lanes) : value + bias;
          StoreUpTo(AtMost(AtLeast(sum, low), high), to.y + at, lanes);
        });
  }
  for (int64_t row = 0; row < to.height; ++row)
    ends.activation.then.InPlace(to.y + row * to.row_step, to.width, to.channels, to.pixel_step);
}

// With six sums each.
constexpr int kTilesInRegisters = kLanes == 16 ? 4 : 2;
// Their taps stay in the first-level cache for all six rows of points.
constexpr int64_t kBlockInputs = 32;
constexpr int64_t kInputFloats = kWinogradTaps * kLanes, kLineFloats = 16;

// One row of the points of a few tiles, over a block of the inputs.
struct PointRow {
  int64_t inputs;
  const float* points;
  int64_t points_step;
  float* sums;
  int64_t sums_step;
  // For each input, three vectors: one for each column of taps.
  const float* taps;
  int64_t taps_step;
  bool starts;
  // Null, or the row's own scale if the block is the last.
  const float* scale;
  // What to bring into cache, and how far to go on with each input.
  const float* upcoming;
  int64_t fetch_step;
  // If there are still three rows of taps: the point at which their polynomial is evaluated, and
  // where to leave its values for other tiles.
  float at;
  float* evaluated;
};

template <int kTiles, bool kEvaluates>
HWY_FLATTEN void MultiplyPointRow(const PointRow& from) {
  const PointRow row = from;
  Vec sums[kTiles][kWinogradSide];
  ForTile<kTiles, kWinogradSide>([&](int t, int j) HWY_ATTR {
    sums[t][j] = row.starts ? Splat(0) : hn::Load(kTag, row.sums + t * row.sums_step + j * kLanes);
  });
  const float *taps = row.taps, *upcoming = row.upcoming;
  float* evaluated = row.evaluated;
  for (int64_t first = 0; first < row.inputs; first += kLanes) {
    const float* x = row.points + first * kWinogradPoints;
    const float* end = x + std::min(kLanes, row.inputs - first);
    for (; x < end; ++x, taps += row.taps_step, upcoming += row.fetch_step) {
      __builtin_prefetch(upcoming, 0, 2);
      if (kLanes == kLineFloats) __builtin_prefetch(upcoming + kLineFloats, 0, 2);
      const auto column = [&](int c) HWY_ATTR {
        const auto tap = [&](int r)
                             HWY_ATTR { return hn::Load(kTag, taps + (3 * r + c) * kLanes); };
        if (!kEvaluates) return tap(0);
        const Vec value =
            hn::MulAdd(hn::MulAdd(tap(2), Splat(row.at), tap(1)), Splat(row.at), tap(0));
        hn::Store(value, kTag, evaluated + c * kLanes);
        return value;
      };
      const auto add = [&](int j, Vec weight) HWY_ATTR {
        ForTile<kTiles, 1>([&](int t, int) HWY_ATTR {
          sums[t][j] = Accumulate(Splat(x[t * row.points_step + j * kLanes]), weight, sums[t][j]);
        });
      };
      const Vec left = column(0), right = column(2);
      add(0, left);
      add(5, right);
      const Vec even_a = hn::MulAdd(right, Splat(kA2), left);
      const Vec even_b = hn::MulAdd(right, Splat(kB2), left), middle = column(1);
      add(1, hn::MulAdd(middle, Splat(kA), even_a));
      add(2, hn::NegMulAdd(middle, Splat(kA), even_a));
      add(3, hn::MulAdd(middle, Splat(kB), even_b));
      add(4, hn::NegMulAdd(middle, Splat(kB), even_b));
      if (kEvaluates) evaluated += 3 * kLanes;
    }
  }
  if (row.scale) {
    ForTile<kTiles, kWinogradSide>([&](int t, int j)
                                       HWY_ATTR { sums[t][j] *= Splat(*row.scale * kScales[j]); });
  }
  ForTile<kTiles, kWinogradSide>([&](int t, int j) HWY_ATTR {
    hn::Store(sums[t][j], kTag, row.sums + t * row.sums_step + j * kLanes);
  });
}

template <bool kEvaluates, int kTiles = kTilesInRegisters>
HWY_INLINE auto PointRowRoutine(int64_t tiles) -> void (*)(const PointRow&) {
  if constexpr (kTiles > 1) {
    if (tiles < kTiles) return PointRowRoutine<kEvaluates, kTiles - 1>(tiles);
  }
  return MultiplyPointRow<kTiles, kEvaluates>;
}

void MultiplyTaps(const PointProducts& p) {
  constexpr float kAt[] = {0, kA, -kA, kB, -kB, 0};
  HWY_ALIGN float evaluated[kBlockInputs * 3 * kLanes];
  const int64_t groups = hwy::DivCeil(p.tiles, kTilesInRegisters);
  const int64_t group = hwy::DivCeil(p.tiles, groups);
  const int64_t fetch_step = hwy::DivCeil(kInputFloats, kWinogradSide * groups);
  for (int64_t first = 0; first < p.inputs; first += kBlockInputs) {
    const int64_t inputs = std::min(kBlockInputs, p.inputs - first);
    const float* taps = p.taps + first * kInputFloats;
    const float* upcoming = taps + inputs * kInputFloats;
    for (int64_t i = 0; i < kWinogradSide; ++i) {
      // At zero and at infinity, the polynomial is one row of the taps.
      const bool is_last = i == kWinogradSide - 1, is_inner = i > 0 && !is_last;
      const int64_t offset = i * kWinogradSide * kLanes;
      for (int64_t tile = 0; tile < p.tiles; tile += group, upcoming += inputs * fetch_step) {
        const int64_t tiles = std::min(group, p.tiles - tile);
        const bool reuses = is_inner && tile > 0;
        const auto routine =
            is_inner && !reuses ? PointRowRoutine<true>(tiles) : PointRowRoutine<false>(tiles);
        routine({.inputs = inputs,
                 .points = p.points.From(tile).data + first * kWinogradPoints + offset,
                 .points_step = p.points.tile_step,
                 .sums = p.sums.From(tile).data + offset,
                 .sums_step = p.sums.tile_step,
                 .taps = reuses ? evaluated : taps + (is_last ? 6 * kLanes : 0),
                 .taps_step = reuses ? 3 * kLanes : kInputFloats,
                 .starts = first == 0,
                 .scale = first + inputs == p.inputs ? kScales + i : nullptr,
                 .upcoming = upcoming,
                 .fetch_step = fetch_step,
                 .at = kAt[i],
                 .evaluated = evaluated});
      }
    }
  }
}

}  // namespace

void GetWinogradRoutines(WinogradRoutines& routines) {
  routines = {WinogradWeights, WinogradInput, WinogradOutput,
              SumOfSquares,    MultiplyTaps,  kTilesInRegisters};
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(GetWinogradRoutines);

const WinogradRoutines& Winograd() {
  static const WinogradRoutines kRoutines = [] {
    WinogradRoutines routines;
    HWY_DISPATCH_TABLE(GetWinogradRoutines)[DispatchIndex()](routines);
    return routines;
  }();
  return kRoutines;
}

}  // namespace tenon::cpu
#endif
