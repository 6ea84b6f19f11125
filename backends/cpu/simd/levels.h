// Vector routines on 8-bit levels. Each runs on the calling thread.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// The uint8 level q stands for (q - zero_point) * scale. An int8 is the same level less 128, which
// is its byte with kSignBit flipped.
struct LevelMap {
  float scale = 1;
  int zero_point = 0;
};

inline constexpr uint8_t kSignBit = 0x80;

// The last operand of the routines of `LevelRoutines` that take two tensors.
struct LevelArithmetic {
  LevelMap a;
  LevelMap b;
  LevelMap y;
  // Bounds on the result, before it is quantised.
  float low;
  float high;
};

// Quantising gives the very levels that QuantizeLinear does, given a scale of which IsOrdinaryScale
// holds. A `flip` is 0 for uint8, and kSignBit for int8.
struct LevelRoutines {
  void (*quantize)(const float* x, int64_t size, LevelMap map, uint8_t flip, uint8_t* y);
  void (*dequantize)(const uint8_t* x, int64_t size, LevelMap map, uint8_t flip, float* y);
  // The least and the greatest of the floats and 0. NaN is passed over.
  std::pair<float, float> (*range_around_zero)(const float* x, int64_t size);
  // The operands are y, a, b and a LevelArithmetic.
  PlaneRoutine add;
  PlaneRoutine subtract;
  PlaneRoutine multiply;
  // Copies bytes in two or three columns. The result is contiguous, as is each column of the
  // operand.
  PlaneRoutine interleave;
  // y[i * size + j] is the greatest of x[i * step + offset + j] over the offsets, or 0.
  void (*greatest)(const uint8_t* x, std::span<const int64_t> offsets, int64_t rows, int64_t step,
                   int64_t size, uint8_t* y);
  // y[j] is the mean over i of what x[i * step + j] stands for.
  void (*column_means)(const uint8_t* x, int64_t rows, int64_t step, int64_t columns, LevelMap map,
                       float* y);
};

const LevelRoutines& Levels();

// y = table[x], for `rows` runs of `size` bytes that start `step` apart. `y` may be `x`.
void LookUp(const uint8_t* table, const uint8_t* x, int64_t rows, int64_t step, int64_t size,
            uint8_t* y);

}  // namespace tenon::cpu
