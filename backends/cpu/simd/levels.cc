#include "backends/cpu/simd/levels.h"

#include <algorithm>

#include "backends/cpu/simd/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/levels.cc"
#include <hwy/foreach_target.h>
// This comes after foreach_target.h.
#include "backends/cpu/simd/level_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// `read(j, count)` gives the reals from j on, of which `count` matter.
HWY_INLINE void WriteLevels(const Quantizer& quantize, uint8_t flip, uint8_t* y, int64_t size,
                            auto read) {
  const Bytes sign = hn::Set(kByteTag, flip);
  int64_t j = 0;
  for (; j + kByteLanes <= size; j += kByteLanes) {
    Vec reals[4];
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) reals[v] = read(j + v * kLanes, kLanes);
    hn::StoreU(hn::Xor(quantize(reals), sign), kByteTag, y + j);
  }
  for (; j < size; j += kLanes) {
    const Vec reals[] = {read(j, size - j)};
    StoreLevels<1>(hn::Xor(quantize(reals), sign), y + j, size - j);
  }
}

HWY_FLATTEN void Quantize(const float* x, int64_t size, LevelMap map, uint8_t flip, uint8_t* y) {
  WriteLevels(Quantizer(map), flip, y, size,
              [x](int64_t j, int64_t count) HWY_ATTR { return LoadUpTo(x + j, count); });
}

void Dequantize(const uint8_t* x, int64_t size, LevelMap map, uint8_t flip, float* y) {
  for (int64_t j = 0; j < size; j += kLanes) {
    const Words levels = hn::Xor(LoadLevels(x + j, size - j), hn::Set(kWordTag, flip));
    StoreUpTo(RealOf(levels, map), y + j, size - j);
  }
}

std::pair<float, float> RangeAroundZero(const float* x, int64_t size) {
  Vec low = Splat(0), high = low;
  int64_t j = 0;
  // Four vectors have a range of their own, so that they do not wait for those before.
  for (; j + 4 * kLanes <= size; j += 4 * kLanes) {
    Vec least = Splat(0), greatest = least;
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Vec values = hn::LoadU(kTag, x + j + v * kLanes);
      least = AtMost(least, values);
      greatest = AtLeast(greatest, values);
    }
    low = hn::Min(low, least);
    high = hn::Max(high, greatest);
  }
  for (; j < size; j += kLanes) {
    const Vec values = LoadUpTo(x + j, size - j);
    low = AtMost(low, values);
    high = AtLeast(high, values);
  }
  return {hn::ReduceMin(kTag, low), hn::ReduceMax(kTag, high)};
}

HWY_INLINE Words ReadLevels(const uint8_t* row, int64_t step, int64_t column, int64_t count) {
  if (step == 1) return LoadLevels(row + column, count);
  if (step == 0) return hn::Set(kWordTag, *row);
  HWY_ALIGN int32_t lanes[kLanes] = {};
  for (int64_t lane = 0; lane < std::min(count, kLanes); ++lane)
    lanes[lane] = row[(column + lane) * step];
  return hn::Load(kWordTag, lanes);
}

Vec Sum(Vec a, Vec b) { return a + b; }
Vec Difference(Vec a, Vec b) { return a - b; }
Vec Product(Vec a, Vec b) { return a * b; }

template <Vec (*kFormula)(Vec, Vec)>
HWY_FLATTEN void Combine(const Plane& plane) {
  const Plane::Operand y = plane.operands[0], a = plane.operands[1], b = plane.operands[2];
  const LevelArithmetic how = *static_cast<const LevelArithmetic*>(plane.operands[3].data);
  const Quantizer quantizer(how.y, how.low, how.high);
  const auto each_row = [&](int64_t a_step, int64_t b_step) HWY_ATTR {
    for (int64_t row = 0; row < plane.rows; ++row) {
      const uint8_t *left = a.Row<uint8_t>(row), *right = b.Row<uint8_t>(row);
      WriteLevels(quantizer, 0, y.Row<uint8_t>(row), plane.columns,
                  [&](int64_t j, int64_t count) HWY_ATTR {
                    return kFormula(RealOf(ReadLevels(left, a_step, j, count), how.a),
                                    RealOf(ReadLevels(right, b_step, j, count), how.b));
                  });
    }
  };
  if (a.column_step == 1 && b.column_step == 1) return each_row(1, 1);
  each_row(a.column_step, b.column_step);
}

void Interleave(const Plane& plane) {
  constexpr int64_t kRows = 16;
  const hn::Full128<uint8_t> tag;
  uint8_t* to = plane.operands[0].Row<uint8_t>(0);
  const uint8_t* from = plane.operands[1].Row<uint8_t>(0);
  const int64_t rows = plane.rows, columns = plane.columns, step = plane.operands[1].column_step;
  if (rows < kRows) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t j = 0; j < columns; ++j) *to++ = from[row + j * step];
    }
    return;
  }
  for (int64_t next = 0; next < rows; next += kRows) {
    // A last, ragged vector overlaps the one before.
    const int64_t row = std::min(next, rows - kRows);
    const auto column = [&](int64_t j) HWY_ATTR { return hn::LoadU(tag, from + row + j * step); };
    if (columns == 2) {
      hn::StoreInterleaved2(column(0), column(1), tag, to + 2 * row);
    } else {
      hn::StoreInterleaved3(column(0), column(1), column(2), tag, to + 3 * row);
    }
  }
}

void Greatest(const uint8_t* x, std::span<const int64_t> offsets, int64_t rows, int64_t step,
              int64_t size, uint8_t* y) {
  for (; rows > 0; --rows, x += step, y += size) {
    for (int64_t j = 0; j < size; j += kByteLanes) {
      Bytes greatest = hn::Zero(kByteTag);
      for (const int64_t offset : offsets)
        greatest = hn::Max(greatest, LoadBytes(kByteTag, x + offset + j, size - j));
      StoreBytes(greatest, kByteTag, y + j, size - j);
    }
  }
}

void ColumnMeans(const uint8_t* x, int64_t rows, int64_t step, int64_t columns, LevelMap map,
                 float* y) {
  // So many levels have a sum that 16 bits hold.
  constexpr int64_t kRowsAtOnce = 257, kWidth = 2 * kLanes;
  const hn::Repartition<uint16_t, Tag> wide;
  const hn::Rebind<uint8_t, decltype(wide)> narrow;
  for (int64_t j = 0; j < columns; j += kWidth) {
    int64_t totals[kWidth] = {};
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      auto sums = hn::Zero(wide);
      for (int64_t i = first; i < std::min(first + kRowsAtOnce, rows); ++i)
        sums += hn::PromoteTo(wide, LoadBytes(narrow, x + i * step + j, columns - j));
      HWY_ALIGN uint16_t lanes[kWidth];
      hn::Store(sums, wide, lanes);
      for (int64_t lane = 0; lane < kWidth; ++lane) totals[lane] += lanes[lane];
    }
    float means[kWidth];
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const auto total = static_cast<double>(totals[lane] - rows * map.zero_point);
      means[lane] = static_cast<float>(total * map.scale / static_cast<double>(rows));
    }
    std::copy_n(means, std::min(kWidth, columns - j), y + j);
  }
}

}  // namespace

LevelRoutines GetLevelRoutines() {
  return {Quantize,         Dequantize, RangeAroundZero, Combine<Sum>, Combine<Difference>,
          Combine<Product>, Interleave, Greatest,        ColumnMeans};
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(GetLevelRoutines);

const LevelRoutines& Levels() {
  static const LevelRoutines kRoutines = HWY_DISPATCH_TABLE(GetLevelRoutines)[DispatchIndex()]();
  return kRoutines;
}

}  // namespace tenon::cpu
#endif
