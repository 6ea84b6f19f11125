// Compiles as C++17.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

struct Type;

// A value at run time: a tensor, a sequence of tensors, or nothing (an empty optional, or an
// operand that is left out). Cheap to copy.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  // `dtype` is that of the tensors, which an empty sequence would not show.
  static Datum Sequence(DType dtype, std::vector<Tensor> tensors);

  bool IsNone() const { return !IsTensor() && !IsSequence(); }
  bool IsTensor() const { return tensor_.defined(); }
  bool IsSequence() const { return sequence_ != nullptr; }
  DType dtype() const { return IsSequence() ? sequence_dtype_ : tensor_.dtype(); }

  // Each throws InvalidArgument if the datum is of another kind.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;

 private:
  Tensor tensor_;
  std::shared_ptr<const std::vector<Tensor>> sequence_;
  DType sequence_dtype_ = DType::kUnknown;
};

// A sequence's type has no shape.
Type TypeOf(const Datum& datum);

}  // namespace tenon
