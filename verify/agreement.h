#pragma once

#include <cstdint>
#include <string>

#include "ir/tensor.h"
#include "verify/verified.h"

namespace tenon {

// Adds up how near some tensors are to those that were expected.
class Agreement {
 public:
  // Tensors of different shapes, and those that hold no numbers, add nothing.
  void Add(const Tensor& actual, const Tensor& expected);
  OutputAgreement Of(std::string name) const;

 private:
  void AddRows(const Tensor& actual, const Tensor& expected);

  double max_error_ = 0;
  // Sums of squares, and of products.
  double actual_ = 0;
  double expected_ = 0;
  double error_ = 0;
  double product_ = 0;
  int64_t rows_ = 0;
  int64_t equal_rows_ = 0;
};

}  // namespace tenon
