// Rounds weights to 8 or 4 bits, with the scales that give the least error in the layer's result.
#pragma once

#include <cstdint>
#include <vector>

#include "passes/quantize/input_moments.h"

namespace tenon::quantize {

// A layer's weights, with a row for each output. A row is its taps, each of which is its group's
// input channels: the order in which kernels add them up.
struct WeightRows {
  int64_t count() const { return weights.dim(0); }
  int64_t depth() const { return weights.dim(1); }
  const float* Row(int64_t row) const { return weights.data<float>() + row * depth(); }
  // The input channel that the row's first weight reads.
  int64_t FirstChannel(int64_t row) const { return row / (count() / groups) * channels; }

  Tensor weights;
  // In each group.
  int64_t channels = 1;
  int64_t groups = 1;
};

// weights = (levels - zero_points) * scales.
struct RoundedWeights {
  Tensor levels;
  Tensor scales;
  Tensor zero_points;
  // What each output loses on average, and so what its bias should gain. Empty without statistics.
  std::vector<double> lost = {};
};

inline constexpr int64_t kUsualBlock = 32;

struct ByteRounding {
  // int8, or uint8 around 128.
  DType dtype = DType::kInt8;
  bool per_row = true;
  // For int8. Keeps the sum of levels 2i and 2i + 1 within ±128. Their products with two uint8
  // levels then add up within 16 bits.
  bool bounds_pairs = false;
  // For each row; or empty.
  std::vector<float> least_scales = {};
};

// With `inputs`, which may be null, an error counts by the power of what it multiplies, and is made
// up for by other weights of its row.

// The scales and zero points are lists, or scalars if there is one for all rows.
RoundedWeights RoundToBytes(const WeightRows& rows, const InputMoments* inputs,
                            const ByteRounding& rounding);

// Each row has a scale and a zero point for every `block` weights. Levels and zero points come one
// to a byte: uint8 from 0 to 15 or, if `symmetric`, int8 from -8 to 7 around 0. A scale has no more
// digits than float16.
RoundedWeights RoundToNibbles(const WeightRows& rows, const InputMoments* inputs, int64_t block,
                              bool symmetric);

}  // namespace tenon::quantize
