#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/dim.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

namespace tenon {

// The largest integer or boolean tensor whose elements are tracked symbolically.
inline constexpr int64_t kMaxTrackedElements = 64;

// Throws ResourceExhausted past 64 axes, which is NumPy's limit too.
void CheckRankLimit(size_t rank);

// What is known of a value on every run. Any part may be unknown.
struct Type {
  enum class Kind : std::uint8_t {
    kUnknown,  // Also maps, sparse tensors and nested sequences, which are only carried.
    kTensor,
    kSequence,  // `dtype` and `shape` hold for each of its tensors.
  };

  Kind kind = Kind::kUnknown;
  // The value may be absent at run time.
  bool optional = false;
  DType dtype = DType::kUnknown;
  // Empty if not even the rank is known.
  std::optional<Dims> shape;
  // The row-major contents of a small integer or boolean tensor of fixed shape.
  std::optional<Dims> elements;

  static Type OfTensor(DType dtype, std::optional<Dims> shape);
  static Type OfSequence(DType dtype, std::optional<Dims> shape);
  // With `elements`, if they are tracked.
  static Type Of(const Tensor& tensor);

  bool IsTensor() const { return kind == Kind::kTensor && !optional; }
  bool HasRank() const { return shape.has_value(); }
  // -1 if unknown.
  int64_t rank() const { return shape ? static_cast<int64_t>(shape->size()) : -1; }
  // A negative axis counts from the end. Unknown if the rank is, or if there is no such axis.
  Dim dim(int64_t axis) const;
  Dim ElementCount() const;
  // Empty unless this is a tensor whose sizes are all numbers.
  std::optional<Ints> FixedShape() const;
};

// Whether both are known to have one and the same shape.
bool SameShape(const Type& a, const Type& b);

// Whether they record the same facts, with "?" matching "?".
bool Identical(const Type& a, const Type& b);

// False if no value could have both types.
bool Compatible(const Type& a, const Type& b);

// What is known of a value that has both types. Where both know a size, a number wins, then `a`.
Type Intersect(const Type& a, const Type& b);

// What is known of a value that has one type or the other.
Type Union(const Type& a, const Type& b);

// "float32[batch, 768]", "int64[2] = [batch, 768]", "sequence<float32[*]>".
std::string ToString(const Type& type);

}  // namespace tenon
