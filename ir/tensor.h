// Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/dtype.h"

namespace tenon {

using Ints = std::vector<int64_t>;

// The product of `sizes`. Throws InvalidArgument on a negative size, ResourceExhausted on overflow.
int64_t ElementCount(const Ints& sizes);

// The elements of a tensor that lie in some other form until its bytes are asked for.
class DeferredBytes {
 public:
  virtual ~DeferredBytes() = default;
  // Dense and row-major, at the same address on every call. Thread-safe.
  virtual const std::byte* Get() const = 0;
};

// A dense row-major array. Copies share their bytes, and shared bytes never change: only the code
// that has just allocated a tensor writes to it.
//
// Types narrower than a byte are packed as in ONNX. Strings are each a 32-bit length, then bytes.
class Tensor {
 public:
  // No tensor at all: `defined()` is false.
  Tensor() = default;

  // Uninitialised, and aligned for any vector instruction. Throws ResourceExhausted.
  static Tensor Allocate(DType dtype, Ints shape);
  static Tensor Zeros(DType dtype, Ints shape);
  static Tensor Full(DType dtype, Ints shape, double value);
  static Tensor Scalar(DType dtype, double value) { return Full(dtype, {}, value); }
  // A list of int64, as taken by Reshape and Slice.
  static Tensor OfInts(const Ints& values);
  // Each value is converted as ONNX's Cast would.
  static Tensor FromDoubles(DType dtype, Ints shape, const std::vector<double>& values);
  static Tensor FromInts(DType dtype, Ints shape, const Ints& values);
  // Shares `data`, which must be aligned to the element type and is kept alive by the pointer.
  // Throws InvalidArgument unless `byte_size` suits the shape.
  static Tensor Share(DType dtype, Ints shape, std::shared_ptr<const std::byte> data,
                      size_t byte_size);
  static Tensor Defer(DType dtype, Ints shape, std::shared_ptr<const DeferredBytes> bytes);

  bool defined() const { return dtype_ != DType::kUnknown; }
  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  // A negative axis counts from the end.
  int64_t dim(int64_t axis) const;
  int64_t size() const { return size_; }
  size_t byte_size() const { return byte_size_; }

  const std::byte* bytes() const { return deferred_ ? deferred_->Get() : data_.get(); }
  std::byte* mutable_bytes() { return const_cast<std::byte*>(bytes()); }
  // Null unless Defer made it.
  const DeferredBytes* deferred() const { return deferred_.get(); }
  template <typename T>
  const T* data() const {
    ExpectDType(kDTypeOf<T>);
    return reinterpret_cast<const T*>(bytes());
  }
  template <typename T>
  T* mutable_data() {
    ExpectDType(kDTypeOf<T>);
    return reinterpret_cast<T*>(mutable_bytes());
  }

  // These read and write any numeric type, and throw Unimplemented for the others.
  // uint64 passes through int64 bit for bit.
  double DoubleAt(int64_t index) const;
  int64_t IntAt(int64_t index) const;
  std::vector<double> ToDoubles() const;
  Ints ToInts() const;
  void ReadDoubles(int64_t first, int64_t count, double* values) const;
  void ReadInts(int64_t first, int64_t count, int64_t* values) const;
  void WriteDoubles(int64_t first, int64_t count, const double* values);
  void WriteInts(int64_t first, int64_t count, const int64_t* values);
  Tensor Cast(DType dtype) const;

  // The same bytes under another shape of equal size.
  Tensor Reshaped(Ints shape) const;
  // A tensor with bytes of its own.
  Tensor Copy() const;

  // Equal type, shape and bits.
  bool operator==(const Tensor& other) const;
  // Of the type, the shape and every byte; the same on every run and machine.
  uint64_t Hash() const;

 private:
  void ExpectDType(DType expected) const;

  DType dtype_ = DType::kUnknown;
  Ints shape_;
  int64_t size_ = 0;
  size_t byte_size_ = 0;
  std::shared_ptr<const std::byte> data_;
  std::shared_ptr<const DeferredBytes> deferred_;
};

// "float32[2, 3]", then the values if there are at most `max_values`.
std::string ToString(const Tensor& tensor, int64_t max_values = 8);

}  // namespace tenon
