// The loops over a layer's weights. Products are taken in double and rounded once.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace tenon::weights {

enum class Side : std::uint8_t { kInput, kOutput };

// Weights seen as [groups, rows, columns, taps]. Rows are the channels of one side, and columns
// those of the other; channels are numbered group by group.
struct WeightView {
  int64_t Channels(Side side) const { return groups * (side == row_side ? rows : columns); }

  int64_t groups = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t taps = 1;
  Side row_side = Side::kOutput;
};

// Each weight times the factor of its channel on `side`. Undefined if a product is not finite, or
// if a whole channel of float16 weights sinks below the normal numbers and so loses its precision.
Tensor ScaleWeights(const Tensor& weights, const WeightView& view, Side side,
                    const std::vector<double>& factors);

// For each output channel, its weights' sum over an input that has one value per channel.
std::vector<double> ApplyWeights(const Tensor& weights, const WeightView& view,
                                 const std::vector<double>& input);

// The largest magnitude that such a sum can reach on its way, in any order of its terms.
double LargestPartialSum(const Tensor& weights, const WeightView& view,
                         const std::vector<double>& input);

// Undefined if a value is not finite in `dtype`.
Tensor FiniteList(DType dtype, const std::vector<double>& values);

}  // namespace tenon::weights
