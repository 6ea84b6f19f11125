// Compiles as C++17.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

struct Type;

// One of ONNX-ML's maps, which only engines read and make: two lists of one length.
struct TensorMap {
  Tensor keys;
  Tensor values;
};

// A value at run time: a tensor, a sequence of tensors, a map, a sequence of maps, or nothing (an
// empty optional, or an operand that is left out). Cheap to copy.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  // `dtype` is that of the tensors, which an empty sequence would not show.
  static Datum Sequence(DType dtype, std::vector<Tensor> tensors);
  static Datum Map(TensorMap map);
  static Datum MapSequence(std::vector<TensorMap> maps);

  bool IsNone() const { return !IsTensor() && !IsSequence() && !maps_; }
  bool IsTensor() const { return tensor_.defined(); }
  bool IsSequence() const { return sequence_ != nullptr; }
  bool IsMap() const { return maps_ && is_one_map_; }
  bool IsMapSequence() const { return maps_ && !is_one_map_; }
  DType dtype() const { return IsSequence() ? sequence_dtype_ : tensor_.dtype(); }

  // Each throws InvalidArgument if the datum is of another kind.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;
  // Of a sequence of maps; or a list of one, for a map.
  const std::vector<TensorMap>& maps() const;
  // The tensor without a copy; undefined if the datum is of another kind.
  Tensor TakeTensor() && { return std::move(tensor_); }

 private:
  Tensor tensor_;
  std::shared_ptr<const std::vector<Tensor>> sequence_;
  std::shared_ptr<const std::vector<TensorMap>> maps_;
  DType sequence_dtype_ = DType::kUnknown;
  bool is_one_map_ = false;
};

// A sequence's type has no shape.
Type TypeOf(const Datum& datum);

}  // namespace tenon
