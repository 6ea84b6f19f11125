#include "backends/cpu/simd/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/isa.h"
#include "backends/cpu/simd/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>
// These come after foreach_target.h.
#include <hwy/cache_control.h>

#include "backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums take three quarters of the vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int64_t kPanel = kTileVectors * kLanes;

// A block of `a` stays in the second-level cache while every panel of `b` goes by.
constexpr int64_t kBlockRows = 144;
constexpr int64_t kBlockDepth = 384;

// A part of the depth: `length` elements from each of some runs.
struct DepthBlock {
  const int64_t* run_offsets;
  int64_t run_count;
  int64_t skipped;
  int64_t length;
  // Its first row of `b`.
  int64_t first;
};

struct Tile {
  DepthBlock depth;
  // The start of each row.
  const float* const* a;
  const float* b;
  int64_t b_step;
  float* c;
  int64_t c_step;
  const float* bias;
  const float* addend;
  float low;
  float high;
  // In the last vector.
  int64_t lanes;
  // Memory to fetch meanwhile, and its step in floats for each unit of depth.
  const float* upcoming;
  int64_t upcoming_step;
};

template <int kRows, int kVectors, bool kRagged>
void MultiplyTile(const Tile& tile) {
  const int64_t lanes = tile.lanes;
  const auto load = [lanes](const float* from, int vector) HWY_ATTR {
    return kRagged && vector == kVectors - 1 ? hn::LoadN(kTag, from + vector * kLanes, lanes)
                                             : hn::LoadU(kTag, from + vector * kLanes);
  };
  Vec sums[kRows][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vec bias = tile.bias ? load(tile.bias, v) : Splat(0);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
  }

  const float* const* a = tile.a;
  const float *b = tile.b, *upcoming = tile.upcoming;
  const int64_t b_step = tile.b_step, upcoming_step = tile.upcoming_step;
  int64_t run = 0;
  do {
    int64_t k = tile.depth.run_offsets[run];
    const int64_t end = k + tile.depth.length;
    do {
      __builtin_prefetch(upcoming, 0, 2);
      Vec row[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) row[v] = load(b, v);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Vec factor = Splat(a[r][k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
      }
      b += b_step;
      upcoming += upcoming_step;
    } while (++k != end);
  } while (++run != tile.depth.run_count);

  float* c = tile.c;
  const int64_t c_step = tile.c_step;
  if (const float* addend = tile.addend) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] += load(addend + r * c_step, v);
    }
  }
  const Vec low = Splat(tile.low), high = Splat(tile.high);
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      StoreUpTo(AtMost(AtLeast(sums[r][v], low), high), c + r * c_step + v * kLanes,
                kRagged && v == kVectors - 1 ? lanes : kLanes);
    }
  }
}

using TileRoutine = void (*)(const Tile&);

template <int kVectors, bool kRagged>
constexpr std::array<TileRoutine, kTileRows> kByRows = {
    MultiplyTile<1, kVectors, kRagged>, MultiplyTile<2, kVectors, kRagged>,
    MultiplyTile<3, kVectors, kRagged>, MultiplyTile<4, kVectors, kRagged>,
    MultiplyTile<5, kVectors, kRagged>, MultiplyTile<6, kVectors, kRagged>};

const std::array<TileRoutine, kTileRows>& TilesOfWidth(int64_t columns) {
  if (columns == kPanel) return kByRows<kTileVectors, false>;
  if (columns == kPanel / 2) return kByRows<kTileVectors / 2, false>;
  if (columns <= kLanes) return kByRows<1, true>;
  if (columns <= 2 * kLanes) return kByRows<2, true>;
  if (columns <= 3 * kLanes) return kByRows<std::min(3, kTileVectors), true>;
  return kByRows<kTileVectors, true>;
}

// The size of the fewest equal parts, each a multiple of `unit`, that are no larger than `limit`.
int64_t EvenPart(int64_t size, int64_t limit, int64_t unit) {
  if (size <= limit) return size;
  return hwy::RoundUpTo(hwy::DivCeil(size, hwy::DivCeil(size, limit)), unit);
}

void MultiplyBlock(const MatrixProduct& p, int64_t first_row, int64_t rows,
                   const DepthBlock& block) {
  const float* a[kBlockRows];
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    a[row - first_row] =
        p.a + (p.row_offsets ? p.row_offsets[row] : row * p.a_step) + block.skipped;
  }
  const int64_t depth = block.run_count * block.length;
  const bool starts = block.first == 0, ends = block.first + depth == p.depth;
  const Epilogue epilogue = ends ? p.activation : Epilogue{};
  float* c = p.c + first_row * p.c_step;
  const float* addend = !starts ? c : p.addend ? p.addend + first_row * p.c_step : nullptr;
  // The tiles of one panel share the fetching of the next, if panels are contiguous.
  const int64_t upcoming_step =
      p.b.row_step == kPanel ? hwy::DivCeil(kPanel, hwy::DivCeil(rows, kTileRows)) : 0;

  const float* panel = p.b.data + block.first * p.b.row_step;
  for (int64_t column = 0; column < p.columns; column += kPanel, panel += p.b.panel_step) {
    const int64_t width = std::min(kPanel, p.columns - column);
    const auto& routines = TilesOfWidth(width);
    Tile tile = {.depth = block,
                 .a = a,
                 .b = panel,
                 .b_step = p.b.row_step,
                 .c = c + column,
                 .c_step = p.c_step,
                 .bias = p.bias && starts ? p.bias + column : nullptr,
                 .addend = addend ? addend + column : nullptr,
                 .low = epilogue.low,
                 .high = epilogue.high,
                 .lanes = (width - 1) % kLanes + 1,
                 .upcoming = panel + p.b.panel_step,
                 .upcoming_step = upcoming_step};
    for (int64_t left = rows; left > 0;) {
      // Two middling tiles keep the multipliers busier than a full one and a thin one.
      const int64_t height = left <= kTileRows      ? left
                             : left < kTileRows + 4 ? (left + 1) / 2
                                                    : kTileRows;
      routines[height - 1](tile);
      left -= height;
      tile.a += height;
      tile.c += height * p.c_step;
      if (addend) tile.addend += height * p.c_step;
      tile.upcoming += upcoming_step * depth;
    }
  }
  epilogue.then.InPlace(c, rows, p.columns, p.c_step);
}

}  // namespace

void MultiplyBlocks(const MatrixProduct& p) {
  static constexpr int64_t kOneRun = 0;
  const int64_t* run_offsets = p.run_offsets ? p.run_offsets : &kOneRun;
  const int64_t rows = EvenPart(p.rows, kBlockRows, kTileRows);
  // With one tile of rows no panel is read twice, and it is best read from end to end.
  const int64_t limit = p.rows <= kTileRows ? p.depth : kBlockDepth;
  const int64_t run_length = p.depth / p.run_count;
  const int64_t length = EvenPart(run_length, limit, 16);
  const int64_t runs = EvenPart(p.run_count, std::max<int64_t>(limit / run_length, 1), 1);
  for (int64_t row = 0; row < p.rows; row += rows) {
    for (int64_t run = 0; run < p.run_count; run += runs) {
      for (int64_t k = 0; k < run_length; k += length) {
        MultiplyBlock(p, row, std::min(rows, p.rows - row),
                      {run_offsets + run, std::min(runs, p.run_count - run), k,
                       std::min(length, run_length - k), run * run_length + k});
      }
    }
  }
}

int64_t GetPanelWidth() { return kPanel; }

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyBlocks);
HWY_EXPORT(GetPanelWidth);

int64_t PanelWidth() {
  static const int64_t kWidth = HWY_DISPATCH_TABLE(GetPanelWidth)[DispatchIndex()]();
  return kWidth;
}

int64_t PackedSize(int64_t depth, int64_t columns) {
  return depth * hwy::DivCeil(columns, PanelWidth()) * PanelWidth();
}

void PackPanels(const float* from, int64_t depth, int64_t columns, int64_t row_step,
                int64_t column_step, float* to) {
  static const PlaneRoutine kTranspose = TransposeRoutine();
  const int64_t panel = PanelWidth();
  for (int64_t first = 0; first < columns; first += panel, to += depth * panel) {
    const int64_t width = std::min(panel, columns - first);
    const float* source = from + first * column_step;
    if (width < panel) std::fill_n(to, depth * panel, 0.f);
    if (row_step == 1) {
      kTranspose({depth, width, {{to, panel, 1}, {const_cast<float*>(source), 1, column_step}}});
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      if (column_step == 1) {
        std::copy_n(source + k * row_step, width, to + k * panel);
        continue;
      }
      for (int64_t j = 0; j < width; ++j)
        to[k * panel + j] = source[k * row_step + j * column_step];
    }
  }
}

void Multiply(const MatrixProduct& product) {
  static const auto kMultiply = HWY_DISPATCH_TABLE(MultiplyBlocks)[DispatchIndex()];
  kMultiply(product);
}

}  // namespace tenon::cpu
#endif
