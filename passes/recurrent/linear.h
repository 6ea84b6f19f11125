#pragma once

#include <optional>

#include "ir/graph.h"

namespace tenon::recurrent {

// y = x w + bias with constant weights, as a MatMul or a Gemm and perhaps an Add.
struct Linear {
  int64_t depth() const { return weights->constant()->dim(transposed ? 1 : 0); }
  int64_t width() const { return weights->constant()->dim(transposed ? 0 : 1); }
  // [depth, width].
  Tensor Matrix() const;

  Value* x = nullptr;
  // The result of the MatMul or Gemm.
  Value* product = nullptr;
  Value* weights = nullptr;
  bool transposed = false;
  // Null, or a constant of one number per column.
  Value* bias = nullptr;
};

// The layer whose result is `y`, all in y's own graph. The weights may be behind a Transpose.
std::optional<Linear> ReadLinear(Value& y);

// Whether the node is a Transpose that leaves the last axis where it is.
bool TransposesRows(const Node& node);

}  // namespace tenon::recurrent
