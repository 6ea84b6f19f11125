// Register tiles leave the sums of a few dozen rows of one strip in the first-level cache, and the
// epilogue takes them from there. So neither is compiled once for each form of the other.
//
//   sum (a - az) (b - bz) = sum a b - az sum b - bz sum (a - az)
//
// The second term is where a sum starts, and the third is a product with a strip of ones. Sums may
// wrap around on the way, and are still exact if int32 holds the result.

#include "backends/cpu/simd/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/level_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// How many vectors of sums the registers hold, and the most of them to a row or a column.
constexpr int kSums = kLanes == 16 ? 24 : 12, kMostVectors = kLanes == 16 ? 4 : 2;
constexpr int kMostRows = kLanes == 16 ? 8 : 6;
// A whole number of any tiles.
constexpr int64_t kChunkRows = 48;
constexpr int64_t kLineBytes = 64;

template <WordFormat kFormat>
HWY_INLINE Words AddProducts(Words a, Words b, Words sum) {
  if constexpr (kFormat == WordFormat::kPairs) {
    return InRegister(sum + hn::WidenMulPairwiseAdd(kWordTag, hn::BitCast(kShortTag, a),
                                                    hn::BitCast(kShortTag, b)));
  } else {
    return AddQuads(LessQuadOffset(a), b, sum);
  }
}

// Runs of bytes, one for each row.
struct RowBytes {
  const char* first = nullptr;
  int64_t step = 0;
  int64_t size = 0;
};

struct Strip {
  const uint8_t* a;
  std::span<const int64_t> word_offsets;
  const int32_t* weights;
  // A row of sums to start from.
  const int32_t* start;
  // Each step of the depth brings the line here into cache, and moves on by `fetch_step` bytes.
  const char* fetch;
  int64_t fetch_step;
  // Each tile does the same for its rows of these, for which the epilogue would otherwise wait.
  RowBytes wanted;
};

template <int kRows>
HWY_INLINE void FetchRows(RowBytes& rows) {
  for (int64_t at = 0; at < rows.size; at += kLineBytes) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) __builtin_prefetch(rows.first + r * rows.step + at);
  }
  rows.first += kRows * rows.step;
}

// `tiles` tiles, one below the other.
template <WordFormat kFormat, bool kDepthwise, int kRows, int kVectors>
HWY_FLATTEN void SumTiles(Strip& strip, const int64_t* row_offsets, int64_t tiles, int32_t* to) {
  const char* fetch = strip.fetch;
  const int64_t fetch_step = strip.fetch_step;
  for (; tiles > 0; --tiles, row_offsets += kRows) {
    if constexpr (!kDepthwise) FetchRows<kRows>(strip.wanted);
    Words sums[kRows][kVectors];
    const uint8_t* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      a[r] = strip.a + row_offsets[r];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Load(kWordTag, strip.start + v * kLanes);
    }
    const int32_t* b = strip.weights;
    const int64_t *offset = strip.word_offsets.data(), *end = offset + strip.word_offsets.size();
    do {
      Words right[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v, b += kLanes) right[v] = hn::Load(kWordTag, b);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        int32_t word = 0;
        if constexpr (!kDepthwise) std::memcpy(&word, a[r] + *offset, sizeof(word));
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const Words left =
              kDepthwise
                  ? hn::BitCast(kWordTag, hn::LoadU(kByteTag, a[r] + *offset + v * kByteLanes))
                  : hn::Set(kWordTag, word);
          sums[r][v] = AddProducts<kFormat>(left, right[v], sums[r][v]);
        }
      }
      if constexpr (!kDepthwise) {
        __builtin_prefetch(fetch, 0, 2);
        fetch += fetch_step;
      }
    } while (++offset != end);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v, to += kLanes) hn::Store(sums[r][v], kWordTag, to);
    }
  }
  strip.fetch = fetch;
}

// A depthwise tile shares no levels among its sums, and gains nothing by being tall.
constexpr int TallestTile(bool depthwise, int vectors) {
  return std::min(depthwise ? 4 : kMostRows, kSums / vectors);
}

// The tiles' heights differ by one at most, since a thin tile would wait for its weights.
template <WordFormat kFormat, bool kDepthwise, int kVectors>
void SumRows(Strip& strip, const int64_t* row_offsets, int64_t rows, int32_t* to) {
  constexpr int kTallest = TallestTile(kDepthwise, kVectors);
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{SumTiles<kFormat, kDepthwise, kIndex + 1, kVectors>...};
  }(std::make_integer_sequence<int, kTallest>());
  const int64_t tiles = hwy::DivCeil(rows, kTallest);
  int64_t height = kTallest;
  while (tiles * (height - 1) >= rows) --height;
  const int64_t tall = rows - tiles * (height - 1), done = tall * height;
  kTiles[height - 1](strip, row_offsets, tall, to);
  if (tall < tiles)
    kTiles[height - 2](strip, row_offsets + done, tiles - tall, to + done * kVectors * kLanes);
}

// The sums of some rows of a strip, and the offset of the first in the result.
struct Chunk {
  int32_t* sums;
  int64_t rows;
  int64_t columns;
  int64_t at;
};

// The epilogue for one strip. Where the scaled sums are rounded to levels at once, the levels'
// scale is folded into theirs. Every other step rounds as its own operator would.
template <int kVectors>
class Finisher {
 public:
  HWY_INLINE Finisher(const IntegerEpilogue& e, int64_t first_column, int64_t columns)
      : e_(e),
        only_requantizes_(e.result_map && !e.rounding && !e.residual &&
                          !e.activation.then.routine) {
    const std::optional<LevelMap>& folded = only_requantizes_ ? e.result_map : e.rounding;
    const Vec unit = Splat(folded ? 1 / folded->scale : 1);
    const auto read = [&](IntegerEpilogue::List list, int64_t at) HWY_ATTR {
      if (!list.data) return Splat(0);
      return unit * (list.is_single ? Splat(*list.data)
                                    : LoadUpTo(list.data + first_column + at, columns - at));
    };
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      scales_[v] = read(e.scales, v * kLanes);
      bias_[v] = read(e.bias, v * kLanes);
    }
  }

  HWY_INLINE void operator()(const Chunk& chunk) const {
    if (only_requantizes_) return Requantize(chunk);
    if (e_.result_map && !e_.activation.then.routine) return MakeLevels(chunk);
    const int64_t step = e_.result_step;
    if (!e_.scales.data) {
      auto* result = static_cast<int32_t*>(e_.result) + chunk.at;
      for (int64_t row = 0; row < chunk.rows; ++row)
        std::copy_n(chunk.sums + row * kWidth, chunk.columns, result + row * step);
    } else if (!e_.result_map) {
      MakeFloats(chunk, static_cast<float*>(e_.result) + chunk.at, step);
    } else {
      auto* reals = reinterpret_cast<float*>(chunk.sums);
      MakeFloats(chunk, reals, kWidth);
      for (int64_t row = 0; row < chunk.rows; ++row)
        Levels().quantize(reals + row * kWidth, chunk.columns, *e_.result_map, 0,
                          LevelsOf(chunk) + row * step);
    }
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;

  uint8_t* LevelsOf(const Chunk& chunk) const {
    return static_cast<uint8_t*>(e_.result) + chunk.at;
  }

  HWY_NOINLINE HWY_FLATTEN void Requantize(Chunk chunk) const {
    const Finisher own = *this;
    const LevelMap map = e_.result_map.value_or(LevelMap{});
    const LevelPacker packer(map.zero_point);
    const auto in_steps = [&](float bound) HWY_ATTR {
      return Splat(std::clamp(bound / map.scale, -256.f, 256.f));
    };
    const Vec high = in_steps(e_.activation.high);
    const Bytes lowest = packer.Pack<1>({NearestWords(in_steps(e_.activation.low))});
    uint8_t* to = LevelsOf(chunk);
    for (const int64_t step = e_.result_step; chunk.rows > 0; --chunk.rows, to += step) {
      Words steps[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v, chunk.sums += kLanes) {
        const Vec sum = hn::ConvertTo(kTag, hn::Load(kWordTag, chunk.sums));
        steps[v] = NearestWords(AtMost(hn::MulAdd(sum, own.scales_[v], own.bias_[v]), high));
      }
      StoreLevels<kVectors>(hn::Max(packer.Pack(steps), lowest), to, chunk.columns);
    }
  }

  // Calls `take(reals, row)` with each row as the activation gets it.
  HWY_INLINE void ForEachRow(Chunk chunk, auto take) const {
    const Finisher own = *this;
    const bool rounds = e_.rounding.has_value(), adds_levels = e_.residual_map.has_value();
    const LevelMap rounding = e_.rounding.value_or(LevelMap{}),
                   map = e_.residual_map.value_or(LevelMap{});
    const Vec low = Splat(static_cast<float>(-rounding.zero_point)), high = low + Splat(255);
    const void* residual = e_.residual;
    for (int64_t row = 0, step = e_.result_step; row < chunk.rows; ++row, chunk.at += step) {
      Vec reals[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v, chunk.sums += kLanes)
        reals[v] = hn::ConvertTo(kTag, hn::Load(kWordTag, chunk.sums));
      const auto each = [&](auto change) HWY_ATTR {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          reals[v] = change(reals[v], v, v + 1 < kVectors ? kLanes : chunk.columns - v * kLanes);
      };
      if (rounds) {
        each([&](Vec x, int v, int64_t /*count*/) HWY_ATTR {
          x = hn::Min(hn::Max(hn::MulAdd(x, own.scales_[v], own.bias_[v]), low), high);
          return Rounded(hn::Round(x) * Splat(rounding.scale));
        });
      } else {
        each([&](Vec x, int v, int64_t /*count*/)
                 HWY_ATTR { return Rounded(x * own.scales_[v]) + own.bias_[v]; });
      }
      if (adds_levels) {
        each([&](Vec x, int v, int64_t count) HWY_ATTR {
          return x +
                 RealOf(LoadLevels(static_cast<const uint8_t*>(residual) + chunk.at + v * kLanes,
                                   count),
                        map);
        });
      } else if (residual) {
        each([&](Vec x, int v, int64_t count) HWY_ATTR {
          return x + LoadUpTo(static_cast<const float*>(residual) + chunk.at + v * kLanes, count);
        });
      }
      take(reals, row);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void MakeLevels(Chunk chunk) const {
    const Quantizer quantize(e_.result_map.value_or(LevelMap{}), e_.activation.low,
                             e_.activation.high);
    uint8_t* to = LevelsOf(chunk);
    const int64_t step = e_.result_step;
    ForEachRow(chunk, [&](const Vec(&reals)[kVectors], int64_t row) HWY_ATTR {
      StoreLevels<kVectors>(quantize(reals), to + row * step, chunk.columns);
    });
  }

  HWY_NOINLINE HWY_FLATTEN void MakeFloats(Chunk chunk, float* to, int64_t step) const {
    const Vec low = Splat(e_.activation.low), high = Splat(e_.activation.high);
    ForEachRow(chunk, [&](const Vec(&reals)[kVectors], int64_t row) HWY_ATTR {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        StoreUpTo(AtMost(AtLeast(reals[v], low), high), to + row * step + v * kLanes,
                  v + 1 < kVectors ? kLanes : chunk.columns - v * kLanes);
      }
    });
    e_.activation.then.InPlace(to, chunk.rows, chunk.columns, step);
  }

  const IntegerEpilogue& e_;
  bool only_requantizes_;
  Vec scales_[kVectors];
  Vec bias_[kVectors];
};

// Calls `take(sums, first row, rows)` for each chunk of the strip `b`.
template <int kVectors>
HWY_INLINE void SumStrip(const IntegerProduct& p, const uint8_t* a, const int32_t* b,
                         RowBytes wanted, auto take) {
  using enum WordFormat;
  constexpr int64_t kWidth = kVectors * kLanes;
  const auto sum_rows = p.format == kQuads ? p.is_depthwise ? SumRows<kQuads, true, kVectors>
                                                            : SumRows<kQuads, false, kVectors>
                        : p.is_depthwise   ? SumRows<kPairs, true, kVectors>
                                           : SumRows<kPairs, false, kVectors>;
  HWY_ALIGN int32_t start[kWidth], sums[kChunkRows * kWidth];
  const int32_t zero_point = p.a_zero_point - (p.format == kQuads ? kQuadOffset : 0);
  for (int64_t at = 0; at < kWidth; at += kLanes)
    hn::Store(hn::Load(kWordTag, b + at) * hn::Set(kWordTag, -zero_point), kWordTag, start + at);
  // The tiles share the fetching of the next strip.
  const int64_t rows = std::ssize(p.row_offsets);
  const auto tiles = static_cast<uint32_t>(hwy::DivCeil(rows, TallestTile(false, kVectors)));
  const int32_t* weights = b + kStripHeadRows * kWidth;
  Strip strip = {a,
                 p.word_offsets,
                 weights,
                 start,
                 reinterpret_cast<const char*>(weights + p.word_offsets.size() * kWidth),
                 std::min<int64_t>(hwy::DivCeil(uint32_t{4 * kWidth}, tiles), kLineBytes),
                 wanted};
  for (int64_t first = 0, count = 0; first < rows; first += count) {
    const int64_t left = rows - first;
    count = left <= kChunkRows ? left : left < kChunkRows * 3 / 2 ? kChunkRows / 2 : kChunkRows;
    sum_rows(strip, p.row_offsets.data() + first, count, sums);
    take(sums, first, count);
  }
}

// Some columns of the residual, or else of the result, from element `corner` on.
RowBytes FirstTouched(const IntegerEpilogue& e, int64_t corner, int64_t columns) {
  const int64_t width = (e.residual ? e.residual_map : e.result_map) ? 1 : sizeof(float);
  return {static_cast<const char*>(e.residual ? e.residual : e.result) + corner * width,
          e.result_step * width, columns * width};
}

// `row_sums` is null if the weights need no zero points.
template <int kVectors>
void MultiplyStrip(const IntegerProduct& p, const IntegerEpilogue& epilogue, int64_t column,
                   const int32_t* row_sums) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int32_t* b = p.b + column * (kStripHeadRows + std::ssize(p.word_offsets));
  const int64_t columns = std::min(kWidth, p.columns - column);
  const Finisher<kVectors> finish(epilogue, p.first_column + column, columns);
  const uint8_t* a = p.a + (p.is_depthwise ? column * sizeof(int32_t) : 0);
  const int64_t corner = p.first_row * epilogue.result_step + p.first_column + column;
  SumStrip<kVectors>(p, a, b, FirstTouched(epilogue, corner, columns),
                     [&](int32_t* sums, int64_t first, int64_t rows) HWY_ATTR {
                       for (int64_t row = 0; row_sums && row < rows; ++row) {
                         const Words row_sum = hn::Set(kWordTag, row_sums[first + row]);
                         for (int64_t at = 0; at < kWidth; at += kLanes) {
                           int32_t* sum = sums + row * kWidth + at;
                           hn::Store(hn::NegMulAdd(row_sum, hn::Load(kWordTag, b + kWidth + at),
                                                   hn::Load(kWordTag, sum)),
                                     kWordTag, sum);
                         }
                       }
                       finish({sums, rows, columns, corner + first * epilogue.result_step});
                     });
}

}  // namespace

void MultiplyIntegers(const IntegerProduct& p, const IntegerEpilogue& epilogue) {
  static constexpr auto kStrips = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplyStrip<kIndex + 1>...};
  }(std::make_integer_sequence<int, kMostVectors>());
  int32_t row_sums[kMostIntegerRows];
  if (p.ones) {
    SumStrip<1>(p, p.a, p.ones, {}, [&](const int32_t* sums, int64_t first, int64_t rows) HWY_ATTR {
      for (int64_t row = 0; row < rows; ++row) row_sums[first + row] = sums[row * kLanes];
    });
  }
  for (int64_t column = 0; column < p.columns; column += p.strip_width) {
    const int64_t vectors = hwy::DivCeil(std::min(p.strip_width, p.columns - column), kLanes);
    kStrips[vectors - 1](p, epilogue, column, p.ones ? row_sums : nullptr);
  }
  if (!epilogue.table) return;
  uint8_t* levels =
      static_cast<uint8_t*>(epilogue.result) + p.first_row * epilogue.result_step + p.first_column;
  LookUp(epilogue.table, levels, std::ssize(p.row_offsets), epilogue.result_step, p.columns,
         levels);
}

void InterleaveBytes(WordFormat format, const uint8_t* const* lines, int64_t size, int32_t* words) {
  const uint8_t *first = lines[0], *second = lines[1];
  const auto store = [&](auto vector, int64_t at) HWY_ATTR {
    if (HWY_LIKELY(at + kLanes <= size))
      return hn::StoreU(hn::BitCast(kWordTag, vector), kWordTag, words + at);
    if (at < size) hn::StoreN(hn::BitCast(kWordTag, vector), kWordTag, words + at, size - at);
  };
  if (format == WordFormat::kPairs) {
    for (int64_t j = 0; j < size; j += kLanes)
      store(hn::Or(LoadLevels(first + j, size - j),
                   hn::ShiftLeft<16>(LoadLevels(second + j, size - j))),
            j);
    return;
  }
  const uint8_t *third = lines[2], *fourth = lines[3];
  const hn::Repartition<uint16_t, Tag> pairs;
  const auto order = Transposing<4>();
  for (int64_t j = 0; j < size; j += kByteLanes) {
    const auto load = [&](const uint8_t* line) HWY_ATTR {
      const Words quads = hn::BitCast(kWordTag, LoadBytes(kByteTag, line + j, size - j));
      return hn::BitCast(kByteTag, hn::TableLookupLanes(quads, order));
    };
    const Bytes a = load(first), b = load(second), c = load(third), d = load(fourth);
    const auto low_ab = hn::ZipLower(pairs, a, b), low_cd = hn::ZipLower(pairs, c, d);
    const auto top_ab = hn::ZipUpper(pairs, a, b), top_cd = hn::ZipUpper(pairs, c, d);
    store(hn::InterleaveLower(pairs, low_ab, low_cd), j);
    store(hn::InterleaveUpper(pairs, low_ab, low_cd), j + kLanes);
    store(hn::InterleaveLower(pairs, top_ab, top_cd), j + 2 * kLanes);
    store(hn::InterleaveUpper(pairs, top_ab, top_cd), j + 3 * kLanes);
  }
}

int64_t GetStripWidth(int64_t columns) {
  const int64_t vectors = hwy::DivCeil(columns, kLanes);
  return hwy::DivCeil(vectors, hwy::DivCeil(vectors, kMostVectors)) * kLanes;
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(MultiplyIntegers);
HWY_EXPORT(InterleaveBytes);
HWY_EXPORT(GetStripWidth);

// x86's baseline takes Highway's own quads, so that any processor can test that format.
WordFormat FastestWordFormat() {
  return HasQuadInstructions() || BestIsa() == Isa::kBaseline ? WordFormat::kQuads
                                                              : WordFormat::kPairs;
}

int64_t StripWidth(int64_t columns) {
  return HWY_DISPATCH_TABLE(GetStripWidth)[DispatchIndex()](columns);
}

void Multiply(const IntegerProduct& product, const IntegerEpilogue& epilogue) {
  static const auto kMultiply = HWY_DISPATCH_TABLE(MultiplyIntegers)[DispatchIndex()];
  kMultiply(product, epilogue);
}

void InterleaveLines(WordFormat format, const uint8_t* const* lines, int64_t size, int32_t* words) {
  static const auto kInterleave = HWY_DISPATCH_TABLE(InterleaveBytes)[DispatchIndex()];
  kInterleave(format, lines, size, words);
}

}  // namespace tenon::cpu
#endif
