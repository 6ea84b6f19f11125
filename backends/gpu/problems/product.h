// MatMul, Gemm and tenon.FullyConnected at known sizes:
//
//   y = activation(alpha * a b + beta * bias + residual)
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/fused/activation.h"
#include "runtime/backend.h"

namespace tenon {

// An operand seen as a batch of matrices. Strides are in elements, and 0 where it is broadcast.
struct MatrixOperand {
  // Among the node's operands.
  size_t index = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  // By axis of the problem's batch.
  Ints batch_strides = {};
};

struct ProductProblem {
  DType dtype = DType::kUnknown;
  // With axes of size 1 dropped and neighbours merged where the strides allow. Empty if there is
  // one matrix b: all of a's leading axes are then rows.
  Ints batch = {};
  // The result is row-major [batch..., rows, columns]. Only the depth can be 0.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  // [rows, depth] and [depth, columns]. Each is dense, and row-major unless Gemm transposes it.
  MatrixOperand a = {};
  MatrixOperand b = {};
  float alpha = 1;
  float beta = 1;
  // [rows, columns], and a vector along the columns if its strides are 0 and 1.
  std::optional<MatrixOperand> bias = {};
  // The operand that is laid out like the result.
  std::optional<size_t> residual = {};
  Activation activation = {};
};

ProductProblem ReadProduct(const KernelRequest& request);

}  // namespace tenon
