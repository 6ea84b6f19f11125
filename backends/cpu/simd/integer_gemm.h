// Products of uint8 levels and packed weights, summed exactly in int32. Both factors come in words
// of four bytes, and one instruction adds all the products of two words to a sum.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "backends/cpu/simd/levels.h"
#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// What a word holds. The value is the number of its terms.
enum class WordFormat : std::uint8_t {
  // int16 on both sides.
  kPairs = 2,
  // uint8 levels, and int8 weights.
  kQuads = 4,
};

// Pairs where the processor's only 8-bit product saturates.
WordFormat FastestWordFormat();

// The weights are packed in strips of neighbouring columns. A strip is a matrix of words that is a
// whole number of vectors wide. Its first row has the sum of each column, the second each column's
// zero point, and the others the weights. Only the last strip may be narrower than this.
int64_t StripWidth(int64_t columns);
inline constexpr int64_t kStripHeadRows = 2;

// What becomes of the sums. Without scales they are the result, as int32. With them, it is
//   table[quantize(activation(round(sum * scale + bias) + residual))]
// in which every step after the scale is optional.
struct IntegerEpilogue {
  // A number for each column, or one for all.
  struct List {
    const float* data = nullptr;
    bool is_single = false;
  };

  List scales = {};
  List bias = {};
  // Rounds to the nearest number that a level stands for.
  std::optional<LevelMap> rounding = {};
  // Laid out like the result, which it may be. It holds floats, unless it has a map.
  const void* residual = nullptr;
  std::optional<LevelMap> residual_map = {};
  Epilogue activation = {};
  std::optional<LevelMap> result_map = {};
  const uint8_t* table = nullptr;
  void* result = nullptr;
  // From row to row, in elements.
  int64_t result_step = 0;
};

// The sums of (a - a's zero point) (b - b's zero points), for some rows and strips.
struct IntegerProduct {
  WordFormat format = WordFormat::kQuads;
  // Word k of row i is at `a + row_offsets[i] + word_offsets[k]`.
  const uint8_t* a = nullptr;
  std::span<const int64_t> row_offsets = {};
  std::span<const int64_t> word_offsets = {};
  // If so, that is only the word for column 0. Those for the other columns follow it, and may be
  // read to the end of a vector.
  bool is_depthwise = false;
  int a_zero_point = 0;

  // The first strip, the width of a whole one, and how many columns to make.
  const int32_t* b = nullptr;
  int64_t strip_width = 0;
  int64_t columns = 0;
  // Null if b's zero points are all 0. If not, a strip of one vector whose weights are all 1.
  const int32_t* ones = nullptr;

  // Where the first sum lies in the result.
  int64_t first_row = 0;
  int64_t first_column = 0;
};

inline constexpr int64_t kMostIntegerRows = 288;

// On the calling thread, for at most kMostIntegerRows.
void Multiply(const IntegerProduct& product, const IntegerEpilogue& epilogue);

// Word j is made of byte j of each line, of which there are as many as it has terms.
void InterleaveLines(WordFormat format, const uint8_t* const* lines, int64_t size, int32_t* words);

}  // namespace tenon::cpu
