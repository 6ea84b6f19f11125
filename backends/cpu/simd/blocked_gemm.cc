// Each lane works on one column, so no sum is ever taken across a vector. With rounded rows:
//
//   sum a (w - zw) sa sw = (sum a w - zw sum a) sa sw,  over each block
//
// A few rows are bound by memory, and unpack the weights in registers as they stream by. Many rows
// unpack a strip once, into scratch space that stays in cache.

#include "backends/cpu/simd/blocked_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/blocked_gemm.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/level_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = BlockedMatrix::kPanelColumns;
constexpr int64_t kStripColumns = BlockedProduct::kStripColumns;
// A word of each of a panel's columns, which is a cache line.
constexpr int64_t kLineBytes = 4 * kPanelColumns;
// How far a stream is fetched ahead.
constexpr int64_t kLeadBytes = 1536;
constexpr int kMostRows = kLanes == 16 ? 6 : 4;
// From so many rows on it pays to unpack the weights first.
constexpr int64_t kManyRoundedRows = 64, kManyFloatRows = 2 * kMostRows + 1;

// One row needs more vectors to hide the latency, and more streams to fill the bus.
constexpr int TileVectors(int rows) { return rows == 1 ? 4 : 2; }

// Where a tile's vectors of columns lie. Those that share a panel are neighbours. Each further
// panel is `spread` columns on, so that from tile to tile it reads a long stream of its own.
struct Spread {
  int64_t first = 0;
  int64_t end = 0;
  int64_t spread = kPanelColumns;

  int64_t Column(int v) const {
    return first + v * kLanes / kPanelColumns * spread + v * kLanes % kPanelColumns;
  }
};

// A few vectors of columns, block by block.
template <int kBits, int kVectors>
class Columns {
 public:
  static constexpr int kLevelsPerWord = 32 / std::max(kBits, 1);

  // `b` starts at column `origin`. Vectors past the end are the last one again. Weights that are
  // `reused` by other tiles leave the time to fetch a whole panel ahead.
  HWY_INLINE Columns(const BlockedMatrix& b, int64_t origin, const Spread& columns, bool reused)
      : b_(b),
        words_(b.block_size / kLevelsPerWord),
        lead_(reused ? b.blocks * words_ * kLineBytes : kLeadBytes) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t column =
          std::min(columns.Column(v), (columns.end - 1) / kLanes * kLanes) - origin;
      const int64_t panel = column / kPanelColumns, lane = column % kPanelColumns;
      parameters_[v] = panel * b.blocks * kPanelColumns + lane;
      levels_[v] =
          kBits == 0 ? nullptr : b.levels + panel * b.blocks * words_ * kLineBytes + 4 * lane;
    }
  }

  // In a block of one column.
  int64_t words() const { return words_; }
  // `at` counts the bytes of a panel.
  HWY_INLINE Words Word(int v, int64_t at) const {
    return hn::BitCast(kWordTag, hn::LoadU(kByteTag, levels_[v] + at));
  }
  HWY_INLINE Vec Scales(int v, int64_t block) const {
    return LoadWidened(b_.scales, b_.scale_format, parameters_[v] + block * kPanelColumns);
  }
  HWY_INLINE Words ZeroPoints(int v, int64_t block) const {
    if (!b_.zero_points) return hn::Set(kWordTag, 1 << (kBits - 1));
    return LoadLevels(b_.zero_points + parameters_[v] + block * kPanelColumns, kLanes);
  }

  // These bring into cache what each stream reads a little later.
  HWY_INLINE void FetchWords(int64_t at) const {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; v += kVectorsPerPanel)
      __builtin_prefetch(levels_[v] + at + lead_);
  }
  HWY_INLINE void FetchParameters(int64_t block) const {
    constexpr int64_t kLeadBlocks = kBits == 0 ? 32 : 8;
    const int64_t width = b_.scale_format == FloatFormat::kFloat32 ? 4 : 2;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; v += kVectorsPerPanel) {
      const int64_t next = parameters_[v] + (block + kLeadBlocks) * kPanelColumns;
      __builtin_prefetch(b_.scales + next * width);
      if (kBits > 0 && b_.zero_points) __builtin_prefetch(b_.zero_points + next);
    }
  }

 private:
  static constexpr int kVectorsPerPanel = kPanelColumns / kLanes;

  const BlockedMatrix b_;
  int64_t words_;
  int64_t lead_;
  int64_t parameters_[kVectors];
  const uint8_t* levels_[kVectors];
};

HWY_INLINE Words LowNibbles(Words word) { return word & hn::Set(kWordTag, 0x0F0F0F0F); }
HWY_INLINE Words HighNibbles(Words word) { return LowNibbles(hn::ShiftRight<4>(word)); }

template <typename T>
HWY_INLINE T Read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

// The rows and the columns that a tile starts at, and where the weights' first column is.
struct Tile {
  const BlockedProduct& p;
  const BlockedMatrix& b;
  int64_t origin;
  int64_t row;
  Spread columns;
  // Whether it is one of several that read those columns.
  bool has_others;

  template <int kBits, int kVectors>
  HWY_INLINE Columns<kBits, kVectors> Weights() const {
    return {b, origin, columns, has_others};
  }
};

template <int kRows, int kVectors>
HWY_INLINE void StoreTile(const Tile& tile, Vec (&sums)[kRows][kVectors]) {
  const BlockedProduct& p = tile.p;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int64_t column = tile.columns.Column(v), count = tile.columns.end - column;
    if (count <= 0) return;
    const Vec bias = p.bias ? LoadUpTo(p.bias + column, count) : Splat(0);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const int64_t at = (tile.row + r) * p.columns + column;
      Vec sum = sums[r][v] + bias;
      if (p.addend) sum += LoadUpTo(p.addend + at, count);
      sum = AtMost(AtLeast(sum, Splat(p.activation.low)), Splat(p.activation.high));
      StoreUpTo(sum, p.c + at, count);
    }
  }
}

// Sums of pairs of products. Nibbles keep these, and the sum of two of them, within 16 bits.
HWY_INLINE Shorts PairSums(Words nibbles, Words levels) {
  return hn::SatWidenMulPairwiseAdd(kShortTag, hn::BitCast(kByteTag, nibbles),
                                    hn::BitCast(hn::Repartition<int8_t, Tag>(), levels));
}
HWY_INLINE Words Widened(Shorts pairs, int16_t factor) {
  return hn::WidenMulPairwiseAdd(kWordTag, pairs, hn::Set(kShortTag, factor));
}

// Integer sums, on the instruction for quads or without it.
template <int kBits, bool kHasQuads>
struct RoundedRows {
  template <int kRows>
  static HWY_FLATTEN void Run(const Tile& tile) {
    constexpr int kVectors = TileVectors(kRows);
    const auto w = tile.Weights<kBits, kVectors>();
    const int64_t block_size = tile.b.block_size, row_bytes = tile.p.rounded_row_bytes();
    const std::byte* a = tile.p.rounded + tile.row * row_bytes;
    const auto level_quad = [&](int r, int64_t at) HWY_ATTR {
      return hn::Set(kWordTag, Read<int32_t>(a + r * row_bytes + at));
    };
    Vec totals[kRows][kVectors];
    ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { totals[r][v] = Splat(0); });

    for (int64_t block = 0, at = 0; block < tile.b.blocks; ++block, a += 8) {
      Words sums[kRows][kVectors];
      ForTile<kRows, kVectors>([&](int r, int v)
                                   HWY_ATTR { sums[r][v] = level_quad(r, block_size + 4); });
      if (tile.b.zero_points) {
        ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
          sums[r][v] = hn::WidenMulPairwiseAdd(kWordTag, hn::BitCast(kShortTag, sums[r][v]),
                                               hn::BitCast(kShortTag, w.ZeroPoints(v, block)));
        });
      }
      const std::byte* const end = a + block_size;
#pragma GCC unroll 1
      do {
        if (kBits == 4 || kRows < kMostRows) w.FetchWords(at);
        AddWord(w, at, level_quad, sums);
        at += kLineBytes;
        a += w.kLevelsPerWord;
      } while (a != end);
      w.FetchParameters(block);
      Vec scales[kVectors];
      ForTile<1, kVectors>([&](int, int v) HWY_ATTR { scales[v] = w.Scales(v, block); });
      ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
        const Vec scale = scales[v] * hn::BitCast(kTag, level_quad(r, 0));
        totals[r][v] = Accumulate(hn::ConvertTo(kTag, sums[r][v]), scale, totals[r][v]);
      });
    }
    StoreTile(tile, totals);
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void AddWord(const Columns<kBits, kVectors>& w, int64_t at,
                                 const auto& level_quad, Words (&sums)[kRows][kVectors]) {
    const auto add_quads = [&](int64_t first, auto unpack) HWY_ATTR {
      Words right[kVectors];
      ForTile<1, kVectors>([&](int, int v) HWY_ATTR { right[v] = unpack(w.Word(v, at)); });
      ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
        sums[r][v] = AddQuads(right[v], level_quad(r, first), sums[r][v]);
      });
    };
    if constexpr (kHasQuads && kBits == 8) {
      add_quads(0, LessQuadOffset);
      if constexpr (kQuadOffset != 0) {
        const Words zero = hn::Zero(kWordTag);
        ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
          sums[r][v] -= AddQuads(LessQuadOffset(zero), level_quad(r, 0), zero);
        });
      }
    } else if constexpr (kHasQuads) {
      add_quads(0, LowNibbles);
      add_quads(4, HighNibbles);
    } else {
      ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
        const Shorts low = PairSums(LowNibbles(w.Word(v, at)), level_quad(r, 0));
        const Shorts high = PairSums(HighNibbles(w.Word(v, at)), level_quad(r, kBits == 4 ? 4 : 0));
        sums[r][v] = InRegister(sums[r][v] + (kBits == 4 ? Widened(low + high, 1)
                                                         : Widened(low, 1) + Widened(high, 16)));
      });
    }
  }
};

// Levels less their zero points, as floats. A level is set into the mantissa of a power of two that
// gives its lowest bit the weight 1, which is exact and takes no shift.
template <int kBits>
class Centring {
 public:
  Centring() = default;
  HWY_INLINE explicit Centring(Words zero_points)
      : zero_points_(hn::ConvertTo(kTag, zero_points)) {}

  HWY_INLINE Vec operator()(Words word, int step) const {
    const int bit = step % 4 * 8 + step / 4 * 4, place = bit % 16;
    const Vec power = Splat(static_cast<float>(1 << (23 - place)));
    const Words level = hn::Set(kWordTag, ((1 << kBits) - 1) << place);
    const Words half = bit < 16 ? word : hn::ShiftRight<16>(word);
    return hn::BitCast(kTag, hn::OrAnd(hn::BitCast(kWordTag, power), half, level)) -
           (power + zero_points_);
  }

 private:
  Vec zero_points_;
};

// Sums of floats, for a depth of whole blocks.
template <int kBits>
struct FloatRows {
  template <int kRows>
  static HWY_FLATTEN void Run(const Tile& tile) {
    constexpr int kVectors = TileVectors(kRows);
    const auto w = tile.Weights<kBits, kVectors>();
    const int64_t depth = tile.p.depth;
    const float* a = tile.p.a + tile.row * depth;
    Vec totals[kRows][kVectors];
    ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { totals[r][v] = Splat(0); });
    for (int64_t block = 0, at = 0; block < tile.b.blocks; ++block) {
      Centring<kBits> centred[kVectors];
      Vec sums[kRows][kVectors];
      ForTile<1, kVectors>([&](int, int v)
                               HWY_ATTR { centred[v] = Centring<kBits>(w.ZeroPoints(v, block)); });
      ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = Splat(0); });
      for (int64_t word = 0; word < w.words(); ++word, at += kLineBytes, a += w.kLevelsPerWord) {
        w.FetchWords(at);
#pragma GCC unroll 8
        for (int step = 0; step < w.kLevelsPerWord; ++step) {
          Vec right[kVectors];
          ForTile<1, kVectors>([&](int, int v)
                                   HWY_ATTR { right[v] = centred[v](w.Word(v, at), step); });
          ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
            sums[r][v] = Accumulate(Splat(a[r * depth + step]), right[v], sums[r][v]);
          });
        }
      }
      w.FetchParameters(block);
      ForTile<1, kVectors>([&](int, int v) HWY_ATTR {
        const Vec scales = w.Scales(v, block);
        ForTile<kRows, 1>([&](int r, int) HWY_ATTR {
          totals[r][v] = Accumulate(sums[r][v], scales, totals[r][v]);
        });
      });
    }
    StoreTile(tile, totals);
  }
};

// Weights that only need widening.
template <>
struct FloatRows<0> {
  template <int kRows>
  static HWY_FLATTEN void Run(const Tile& tile) {
    constexpr int kVectors = TileVectors(kRows);
    const auto w = tile.Weights<0, kVectors>();
    const int64_t depth = tile.p.depth;
    const float* a = tile.p.a + tile.row * depth;
    Vec sums[kRows][kVectors];
    ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR { sums[r][v] = Splat(0); });
    for (int64_t k = 0; k < depth; ++k) {
      w.FetchParameters(k);
      Vec right[kVectors];
      ForTile<1, kVectors>([&](int, int v) HWY_ATTR { right[v] = w.Scales(v, k); });
      ForTile<kRows, kVectors>([&](int r, int v) HWY_ATTR {
        sums[r][v] = Accumulate(Splat(a[r * depth + k]), right[v], sums[r][v]);
      });
    }
    StoreTile(tile, sums);
  }
};

// `b` starts at column `origin`.
template <typename Rows>
void MultiplyInTiles(const BlockedProduct& p, const BlockedMatrix& b, int64_t origin,
                     const ProductPart& part) {
  static constexpr auto kByRows = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&Rows::template Run<kIndex + 1>...};
  }(std::make_integer_sequence<int, kMostRows>());
  const int64_t rows = part.end_row - part.first_row;
  const int64_t width = TileVectors(static_cast<int>(std::min<int64_t>(rows, 2))) * kLanes;
  const int64_t streams = hwy::DivCeil(width, kPanelColumns);
  const int64_t spread =
      hwy::DivCeil(part.end_column - part.first_column, streams * kPanelColumns) * kPanelColumns;
  const int64_t end = std::min(part.first_column + spread, part.end_column);
  for (int64_t column = part.first_column; column < end; column += width / streams) {
    for (int64_t row = part.first_row; row < part.end_row;) {
      // Two middling tiles keep the multipliers busier than a full one and a thin one.
      const int64_t left = part.end_row - row;
      const int64_t height = left <= kMostRows ? left : std::min<int64_t>(kMostRows, left - 2);
      kByRows[height - 1]({p, b, origin, row, {column, part.end_column, spread}, rows > kMostRows});
      row += height;
    }
  }
}

// The panels of those columns, with a byte to each level.
BlockedMatrix WithByteLevels(const BlockedMatrix& b, int64_t first, int64_t end, std::byte* to) {
  const int64_t panel = first / kPanelColumns, parameters = panel * b.blocks * kPanelColumns;
  const int64_t panel_bytes = b.blocks * b.block_size * kPanelColumns / 2;
  const int64_t bytes = hwy::DivCeil(end - first, kPanelColumns) * panel_bytes;
  const uint8_t* from = b.levels + panel * panel_bytes;
  auto* levels = reinterpret_cast<uint8_t*>(to);
  for (int64_t at = 0; at < bytes; at += kByteLanes) {
    __builtin_prefetch(from + bytes + at, 0, 2);
    const Words word = hn::BitCast(kWordTag, hn::LoadU(kByteTag, from + at));
    uint8_t* low = levels + at + at / kLineBytes * kLineBytes;
    hn::Store(hn::BitCast(kByteTag, LowNibbles(word)), kByteTag, low);
    hn::Store(hn::BitCast(kByteTag, HighNibbles(word)), kByteTag, low + kLineBytes);
  }
  BlockedMatrix wide = b;
  wide.levels = levels;
  wide.scales += parameters * (b.scale_format == FloatFormat::kFloat32 ? 4 : 2);
  if (b.zero_points) wide.zero_points += parameters;
  return wide;
}

void MultiplyRounded(const BlockedProduct& p, const ProductPart& part, std::byte* scratch) {
  static const bool kHasQuads = HasQuadInstructions();
  if (!kHasQuads) {
    return p.b.bits == 4 ? MultiplyInTiles<RoundedRows<4, false>>(p, p.b, 0, part)
                         : MultiplyInTiles<RoundedRows<8, false>>(p, p.b, 0, part);
  }
  if constexpr (HWY_TARGET != HWY_SSE2) {
    if (p.b.bits == 8) return MultiplyInTiles<RoundedRows<8, true>>(p, p.b, 0, part);
    // Nibbles need no offset, which would cost more than unpacking them again.
    if (kQuadOffset != 0 || part.end_row - part.first_row < kManyRoundedRows)
      return MultiplyInTiles<RoundedRows<4, true>>(p, p.b, 0, part);
    constexpr int64_t kWidth = TileVectors(kMostRows) * kLanes;
    for (int64_t first = part.first_column; first < part.end_column; first += kWidth) {
      const int64_t end = std::min(first + kWidth, part.end_column);
      MultiplyInTiles<RoundedRows<8, true>>(p, WithByteLevels(p.b, first, end, scratch), first,
                                            {part.first_row, part.end_row, first, end});
    }
  }
}

// Those blocks of one vector of columns, as a panel of the float32 product.
template <int kBits>
void Dequantize(const BlockedMatrix& b, int64_t column, int64_t first, int64_t end, float* to) {
  const Columns<kBits, 1> w(b, 0, {column, column + 1}, /*reused=*/false);
  for (int64_t block = first, at = first * w.words() * kLineBytes; block < end; ++block) {
    const Centring<kBits> centred(w.ZeroPoints(0, block));
    const Vec scales = w.Scales(0, block);
    w.FetchParameters(block);
    for (int64_t word = 0; word < w.words(); ++word, at += kLineBytes) {
      w.FetchWords(at);
      const Words levels = w.Word(0, at);
#pragma GCC unroll 8
      for (int step = 0; step < w.kLevelsPerWord; ++step, to += kLanes)
        hn::Store(centred(levels, step) * scales, kTag, to);
    }
  }
}

template <>
void Dequantize<0>(const BlockedMatrix& b, int64_t column, int64_t first, int64_t end, float* to) {
  const Columns<0, 1> w(b, 0, {column, column + 1}, /*reused=*/false);
  for (int64_t k = first; k < end; ++k, to += kLanes) {
    w.FetchParameters(k);
    hn::Store(w.Scales(0, k), kTag, to);
  }
}

// The float32 product, on a strip of weights at a time.
void MultiplyDequantized(const BlockedProduct& p, const ProductPart& part, float* scratch) {
  const auto dequantize = p.b.bits == 0   ? Dequantize<0>
                          : p.b.bits == 4 ? Dequantize<4>
                                          : Dequantize<8>;
  const int64_t blocks = hwy::DivCeil(p.b.blocks, hwy::DivCeil(p.b.blocks, p.b.cached_blocks()));
  const int64_t panel_depth = blocks * p.b.block_size;
  for (int64_t column = part.first_column; column < part.end_column; column += kStripColumns) {
    const int64_t width = std::min(kStripColumns, part.end_column - column);
    const int64_t at = part.first_row * p.columns + column;
    for (int64_t first = 0; first < p.b.blocks; first += blocks) {
      const int64_t end = std::min(first + blocks, p.b.blocks), k = first * p.b.block_size;
      for (int64_t j = 0; j < width; j += kLanes)
        dequantize(p.b, column + j, first, end, scratch + j * panel_depth);
      const float* addend = first > 0 ? p.c : p.addend;
      cpu::Multiply({.rows = part.end_row - part.first_row,
                     .columns = width,
                     .depth = std::min(panel_depth, p.depth - k),
                     .a = p.a + part.first_row * p.depth + k,
                     .a_step = p.depth,
                     .b = Panels::Packed(scratch, panel_depth),
                     .c = p.c + at,
                     .c_step = p.columns,
                     .bias = p.bias && first == 0 ? p.bias + column : nullptr,
                     .addend = addend ? addend + at : nullptr,
                     .activation = end == p.b.blocks ? p.activation : Epilogue{}});
    }
  }
}

}  // namespace

void MultiplyBlocked(const BlockedProduct& p, const ProductPart& part, std::byte* scratch) {
  const int64_t rows = part.end_row - part.first_row;
  if (p.rounded) {
    MultiplyRounded(p, part, scratch);
  } else if (p.rows >= kManyFloatRows || p.depth % p.b.block_size != 0) {
    return MultiplyDequantized(p, part, reinterpret_cast<float*>(scratch));
  } else if (p.b.bits == 0) {
    MultiplyInTiles<FloatRows<0>>(p, p.b, 0, part);
  } else if (p.b.bits == 4) {
    MultiplyInTiles<FloatRows<4>>(p, p.b, 0, part);
  } else {
    MultiplyInTiles<FloatRows<8>>(p, p.b, 0, part);
  }
  p.activation.then.InPlace(p.c + part.first_row * p.columns + part.first_column, rows,
                            part.end_column - part.first_column, p.columns);
}

HWY_FLATTEN void RoundBlocks(const BlockedProduct& p, int64_t first, int64_t end, std::byte* to) {
  const hn::Rebind<int8_t, Tag> level_tag;
  const int64_t size = p.b.block_size;
  const int32_t factor = p.b.zero_points ? -1 : -(1 << (p.b.bits - 1));
  to += first * p.rounded_row_bytes();
  for (int64_t row = first; row < end; ++row) {
    for (int64_t k = 0; k < p.depth; k += size, to += size + 8) {
      const auto load = [&](int64_t i) HWY_ATTR {
        return LoadUpTo(p.a + row * p.depth + k + i, std::max<int64_t>(p.depth - k - i, 0));
      };
      // Magnitudes are ordered as their bits are, and a NaN above them all. It ends in the scale.
      Words largest = hn::Zero(kWordTag);
      for (int64_t i = 0; i < size; i += kLanes)
        largest = hn::Max(largest, hn::BitCast(kWordTag, hn::Abs(load(i))));
      const float peak = hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(kWordTag, largest)));
      const float inverse = 127 / peak, scale = peak / 127;
      const Vec multiplier = Splat(inverse <= std::numeric_limits<float>::max() ? inverse : 0);
      Words sums = hn::Zero(kWordTag);
      for (int64_t i = 0; i < size; i += kLanes) {
        const Words levels = NearestWords(load(i) * multiplier);
        sums += levels;
        hn::StoreU(hn::DemoteTo(level_tag, levels), level_tag, reinterpret_cast<int8_t*>(to + i));
      }
      const int32_t start = hn::GetLane(hn::SumOfLanes(kWordTag, sums) * hn::Set(kWordTag, factor));
      std::memcpy(to + size, &scale, sizeof(scale));
      std::memcpy(to + size + 4, &start, sizeof(start));
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyBlocked);
HWY_EXPORT(RoundBlocks);

int64_t BlockedMatrix::cached_blocks() const {
  constexpr int64_t kDepth = 768;
  return std::clamp<int64_t>(kDepth / block_size, 1, blocks);
}

// Half a strip of bytes, or the cached blocks of a strip of floats.
int64_t BlockedProduct::scratch_bytes() const {
  return kStripColumns * b.block_size * std::max(b.blocks / 2 + 1, b.cached_blocks() * 4);
}

void RoundRows(const BlockedProduct& product, int64_t first, int64_t end, std::byte* rounded) {
  static const auto kRound = HWY_DISPATCH_TABLE(RoundBlocks)[DispatchIndex()];
  kRound(product, first, end, rounded);
}

void Multiply(const BlockedProduct& product, const ProductPart& part, std::byte* scratch) {
  static const auto kMultiply = HWY_DISPATCH_TABLE(MultiplyBlocked)[DispatchIndex()];
  kMultiply(product, part, scratch);
}

}  // namespace tenon::cpu
#endif
