// The blocking and the register tiles of a matrix product, for any arithmetic. `Math` gives:
//   kSums, kVectors   how many vectors of sums the registers hold, and how many of them to a row;
//   MulAdd            one step of the depth.
#if defined(TENON_GEMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_GEMM_TILES_INL_H
#undef TENON_GEMM_TILES_INL_H
#else
#define TENON_GEMM_TILES_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// A block of `a` stays in the second-level cache while every panel of `b` goes by.
inline constexpr int64_t kBlockRows = 144;
// Processors with the widest vectors have at least a megabyte of it.
inline constexpr int64_t kBlockDepth = kLanes == 16 ? 768 : 384;
// A core that shares its decoder with another thread is short of instructions, not of multipliers.
inline constexpr int kUnroll = 4;
inline constexpr int64_t kLineFloats = 16;
inline constexpr int kMostRows = 8, kMostVectors = 4;

HWY_INLINE const float* RowOf(const MatrixProduct& p, int64_t row) {
  return p.a + (p.row_offsets ? p.row_offsets[row] : row * p.a_step);
}

// A part of the depth: `length` elements from each of some runs.
struct DepthBlock {
  const int64_t* run_offsets;
  int64_t run_count;
  int64_t skipped;
  int64_t length;
  // Its first row of `b`.
  int64_t first;
};

// A few panels of a block of the result. Pointers are those of its first row and column.
struct Strip {
  DepthBlock depth;
  // The start of each row.
  const float* const* a;
  Panels b;
  float* c;
  int64_t c_step;
  // What each tile brings into cache as it works, in the first of `fetched_panels` panels.
  const float* const* fetches;
  int64_t fetched_panels;
  // c = (start + a b + addend) * scales + shift. `start` is whole vectors; the others may be null.
  const float* start;
  const float* addend;
  const float* scales;
  const float* shift;
  bool is_bounded;
  float low;
  float high;
  // In the last vector.
  int64_t lanes;
};

// `at` is the offset of its first element in the strip.
template <int kRows, int kVectors>
HWY_INLINE void StoreTile(const Strip& s, int64_t at, int64_t lanes, Vec (&sums)[kRows][kVectors]) {
  const auto each = [&](auto* data, int64_t step, auto visit) HWY_ATTR {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, data += step) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        visit(sums[r][v], data + v * kLanes, v == kVectors - 1 ? lanes : kLanes);
    }
  };
  const auto add = [](Vec& sum, const float* from, int64_t count)
                       HWY_ATTR { sum += LoadUpTo(from, count); };
  const auto scale = [](Vec& sum, const float* from, int64_t count)
                         HWY_ATTR { sum *= LoadUpTo(from, count); };
  const auto bound = [&](Vec& sum, auto...)
                         HWY_ATTR { sum = AtMost(AtLeast(sum, Splat(s.low)), Splat(s.high)); };
  const auto store = [](Vec& sum, float* to, int64_t count) HWY_ATTR { StoreUpTo(sum, to, count); };
  if (s.addend) each(s.addend + at, s.c_step, add);
  if (HWY_UNLIKELY(s.scales)) {
    each(s.scales, 0, scale);
    if (s.shift) each(s.shift, 0, add);
  }
  if (s.is_bounded) each(s.c, 0, bound);
  each(s.c + at, s.c_step, store);
}

// Other heights are made of two tiles.
constexpr bool IsTileHeight(int64_t rows) { return rows <= 4 || rows % 2 == 0; }

template <typename Math>
constexpr int64_t TallestTile(int64_t vectors) {
  const int64_t rows = std::min<int64_t>(kMostRows, Math::kSums / vectors);
  return IsTileHeight(rows) ? rows : rows - 1;
}

// `tiles` tiles, from `row` on.
template <typename Math, bool kPacked, int kRows, int kVectors>
HWY_FLATTEN void MultiplyTiles(const Strip& s, int64_t row, int64_t tiles) {
  const int64_t b_step = kPacked ? kLanes : s.b.row_step, panel_step = s.b.panel_step;
  const float* const* rows = s.a + row;
  const float* const* fetches = s.fetches + hwy::DivCeil(row, TallestTile<Math>(kVectors));
  const int64_t fetched_panels = s.fetched_panels;
  for (int64_t at = row * s.c_step; tiles > 0; --tiles, rows += kRows, at += kRows * s.c_step) {
    Vec sums[kRows][kVectors];
    const float* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      a[r] = rows[r];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Load(kTag, s.start + v * kLanes);
    }

    const float *b = s.b.data, *upcoming = *fetches++;
    const auto step = [&](int64_t k, const float* from) HWY_ATTR {
      Vec right[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        right[v] =
            LoadUpTo(from + v * panel_step, !kPacked && v == kVectors - 1 ? s.lanes : kLanes);
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Vec left = Splat(a[r][k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Math::MulAdd(left, right[v], sums[r][v]);
      }
    };
    const int64_t* run = s.depth.run_offsets;
    do {
      int64_t k = *run;
      const int64_t end = k + s.depth.length;
      for (; kPacked && k <= end - kUnroll; k += kUnroll, b += kUnroll * kLanes) {
        __builtin_prefetch(upcoming, 0, 2);
        if (HWY_UNLIKELY(fetched_panels > 1)) {
          for (int64_t v = 1; v < fetched_panels; ++v)
            __builtin_prefetch(upcoming + v * panel_step, 0, 2);
        }
        upcoming += kLineFloats;
#pragma GCC unroll 4
        for (int u = 0; u < kUnroll; ++u) step(k + u, b + u * kLanes);
      }
#pragma GCC unroll 1
      for (; k < end; ++k, b += b_step) step(k, b);
    } while (++run != s.depth.run_offsets + s.depth.run_count);
    if (HWY_LIKELY(s.lanes == kLanes)) {
      StoreTile(s, at, kLanes, sums);
    } else {
      StoreTile(s, at, s.lanes, sums);
    }
  }
}

using TileRoutine = void (*)(const Strip&, int64_t row, int64_t tiles);

// Null for a shape that is never used. One or two rows need more vectors to hide the latency.
template <typename Math, bool kPacked, int kRows, int kVectors>
constexpr TileRoutine TileOfShape() {
  if constexpr (kRows > TallestTile<Math>(kVectors) || !IsTileHeight(kRows) ||
                (kVectors > Math::kVectors && kRows > 2)) {
    return nullptr;
  } else {
    return MultiplyTiles<Math, kPacked, kRows, kVectors>;
  }
}

template <typename Math, bool kPacked>
void MultiplyStrip(const Strip& strip, int64_t rows, int64_t vectors) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{
        TileOfShape<Math, kPacked, kIndex % kMostRows + 1, kIndex / kMostRows + 1>()...};
  }(std::make_integer_sequence<int, kMostRows * kMostVectors>());
  const TileRoutine* by_rows = kTiles.data() + (vectors - 1) * kMostRows - 1;
  const int64_t tallest = TallestTile<Math>(vectors);
  // Two middling tiles keep the multipliers busier than a full one and a thin one.
  const int64_t whole = rows / tallest - (rows > tallest && rows % tallest == 1 ? 1 : 0);
  if (whole > 0) by_rows[tallest](strip, 0, whole);
  for (int64_t row = whole * tallest; row < rows;) {
    int64_t height = rows - row > tallest ? (rows - row + 1) / 2 : rows - row;
    if (!IsTileHeight(height)) height = (height + 1) / 2;
    by_rows[height](strip, row, 1);
    row += height;
  }
}

// The first tiles of a strip share the fetching of the `next` strip's panels, a line of a panel in
// each unrolled step. Those of this one, which are in cache, keep the others busy. Returns how many
// panels each tile must fetch from.
HWY_INLINE int64_t ShareFetching(const Panels& b, const float* next, int64_t vectors, int64_t depth,
                                 int64_t tiles, const float** fetches) {
  constexpr int64_t kParts = kUnroll * kLanes / kLineFloats;
  int64_t panels = 1;
  // A lone tile reads each panel from end to end, which the processor follows by itself.
  while (tiles > 1 && panels < vectors &&
         (vectors % panels != 0 || tiles * panels < kParts * vectors)) {
    ++panels;
  }
  std::fill_n(fetches, tiles + 1, b.data);
  for (int64_t part = 0; part < kParts; ++part) {
    for (int64_t v = 0; v < vectors; v += panels)
      *fetches++ = next + v * b.panel_step + part * depth * kLanes / kParts;
  }
  return panels;
}

// `following` is the start of the panels that are read after this block's.
template <typename Math, bool kPacked>
void MultiplyBlock(const MatrixProduct& p, int64_t first_row, int64_t rows, const DepthBlock& block,
                   const float* following) {
  const float* a[kBlockRows];
  for (int64_t row = 0; row < rows; ++row) a[row] = RowOf(p, first_row + row) + block.skipped;
  const bool starts = block.first == 0;
  const int64_t depth = block.run_count * block.length;
  const bool ends = block.first + depth == p.depth;
  const Epilogue epilogue = ends ? p.activation : Epilogue{};
  float* c = p.c + first_row * p.c_step;
  const float* addend = !starts ? c : p.addend ? p.addend + first_row * p.c_step : nullptr;

  const int64_t widest = rows <= 2 ? kMostVectors : Math::kVectors;
  for (int64_t panel = 0, left = hwy::DivCeil(p.columns, kLanes); left > 0;) {
    const int64_t vectors = left == widest + 1 ? (left + 1) / 2 : std::min(left, widest);
    const int64_t column = panel * kLanes;
    const auto from = [&](const float* data, bool wanted) {
      return data && wanted ? data + column : nullptr;
    };
    Panels b = p.b;
    b.data += block.first * b.row_step + panel * b.panel_step;
    const float* fetches[kBlockRows];
    const int64_t fetched_panels =
        ShareFetching(b, left > vectors ? b.data + vectors * b.panel_step : following, vectors,
                      depth, hwy::DivCeil(rows, TallestTile<Math>(vectors)), fetches);
    HWY_ALIGN float start[kMostVectors * kLanes];
    for (int64_t at = 0; at < vectors * kLanes; at += kLanes) {
      const bool biased = p.bias && starts && !p.scales;
      hn::Store(biased ? LoadUpTo(p.bias + column + at, p.columns - column - at) : Splat(0), kTag,
                start + at);
    }
    MultiplyStrip<Math, kPacked>(
        {.depth = block,
         .a = a,
         .b = b,
         .c = c + column,
         .c_step = p.c_step,
         .fetches = fetches,
         .fetched_panels = fetched_panels,
         .start = start,
         .addend = from(addend, true),
         .scales = from(p.scales, ends),
         .shift = from(p.bias, true),
         .is_bounded = epilogue.low != -INFINITY || epilogue.high != INFINITY,
         .low = epilogue.low,
         .high = epilogue.high,
         .lanes = std::min(kLanes, p.columns - column - (vectors - 1) * kLanes)},
        rows, vectors);
    panel += vectors;
    left -= vectors;
  }
  epilogue.then.InPlace(c, rows, p.columns, p.c_step);
}

// The size of the fewest equal parts, each a multiple of `unit`, that are no larger than `limit`.
inline int64_t EvenPart(int64_t size, int64_t limit, int64_t unit) {
  if (size <= limit) return size;
  return hwy::RoundUpTo(hwy::DivCeil(size, hwy::DivCeil(size, limit)), unit);
}

template <typename Math, bool kPacked>
void MultiplyBlocks(const MatrixProduct& p) {
  static constexpr int64_t kOneRun = 0;
  const int64_t* run_offsets = p.run_offsets ? p.run_offsets : &kOneRun;
  const int64_t rows = EvenPart(p.rows, kBlockRows, 12);
  // With one tile of rows no panel is read twice, and it is best read from end to end.
  const int64_t limit = p.rows <= TallestTile<Math>(Math::kVectors) ? p.depth : kBlockDepth;
  const int64_t panels = hwy::DivCeil(p.columns, kLanes);
  const int64_t run_length = p.depth / p.run_count;
  const int64_t length = EvenPart(run_length, limit, 16);
  const int64_t runs = EvenPart(p.run_count, std::max<int64_t>(limit / run_length, 1), 1);
  for (int64_t row = 0; row < p.rows; row += rows) {
    for (int64_t run = 0; run < p.run_count; run += runs) {
      for (int64_t k = 0; k < run_length; k += length) {
        const DepthBlock block = {run_offsets + run, std::min(runs, p.run_count - run), k,
                                  std::min(length, run_length - k), run * run_length + k};
        // More of the depth, then more rows, then the columns that the caller may take next.
        const int64_t done = block.first + block.run_count * block.length;
        const int64_t following = done < p.depth        ? done * p.b.row_step
                                  : row + rows < p.rows ? 0
                                                        : panels * p.b.panel_step;
        MultiplyBlock<Math, kPacked>(p, row, std::min(rows, p.rows - row), block,
                                     p.b.data + following);
      }
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
