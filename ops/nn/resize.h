// Resize is separable: along each axis, an element of the result is a weighted sum of a few of the
// input's. This works out which, for the type rule, the reference kernel and backends alike.
//
// Scales and coordinates are float32, as in the runtimes that models are checked against. Their
// rounding decides a size when `input * scale` is nearly whole, and a tie between two neighbours.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tenon {

class TypeContext;

struct ResizeAxis {
  int64_t input = 0;
  int64_t output = 0;
  float scale = 1;
  float roi_start = 0;
  float roi_end = 1;

  // Whether the axis is left as it is. As in ONNX Runtime, its region then does not count.
  bool IsIdentity() const { return input == output && scale == 1; }
};

// One for each axis of an input of shape `x`, for operands that the type rule has accepted. A null
// or empty operand is left out.
std::vector<ResizeAxis> ResizeAxes(const Node& node, const Ints& x, const Tensor* roi,
                                   const Tensor* scales, const Tensor* sizes);

// result[i] = the sum, over j from i * width to (i + 1) * width, of weights[j] * input[sources[j]].
struct ResizeTaps {
  // 1 in the "nearest" mode, whose weights are all 1.
  int64_t width = 1;
  // All within the input.
  Ints sources;
  std::vector<double> weights;
  // The positions whose result is `extrapolation_value` instead, in rising order.
  Ints outside;
};

ResizeTaps ResizeTapsAlong(const Node& node, const ResizeAxis& axis);

// Keys' cubic convolution filter, with coefficient `a`, at `distance` from its centre.
double CubicWeight(double distance, double a);

void ResizeRule(TypeContext& context);

// ONNX Runtime departs from the standard in three ways. It works out `input * scale` in float32,
// which may round up to a whole number. It copies the input if the result has the same shape. And
// it does not crop an axis whose scale is 1.
bool ResizeDispute(const Node& node, Type& result);

}  // namespace tenon
