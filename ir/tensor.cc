#include "ir/tensor.h"

#include <llvm/Support/xxhash.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

size_t ByteSize(DType dtype, const Ints& shape) {
  const int64_t count = ElementCount(shape);
  int64_t bits = 0;
  if (__builtin_mul_overflow(count, BitWidth(dtype), &bits)) {
    throw ResourceExhausted("a tensor of shape {} is too large", ToString(shape));
  }
  return (static_cast<size_t>(bits) + 7) / 8;
}

// Null if there is not the memory.
std::shared_ptr<const std::byte> AllocateBytes(size_t bytes) {
  constexpr size_t kVectorAlignment = 64;
  constexpr size_t kHugePage = size_t{2} << 20;
  // Faulting in small pages takes longer than filling them.
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kVectorAlignment, std::max<size_t>(bytes, 1)) !=
      0) {
    return nullptr;
  }
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

uint64_t HashBytes(const void* bytes, size_t size) {
  return llvm::xxh3_64bits(llvm::ArrayRef(static_cast<const uint8_t*>(bytes), size));
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return tensor.IntAt(index) != 0 ? "true" : "false";
    case DType::kUInt64:
      return Format("{}", tensor.data<uint64_t>()[index]);
    default:
      return IsFloat(tensor.dtype()) || IsNarrowFloat(tensor.dtype())
                 ? Format("{:.6g}", tensor.DoubleAt(index))
                 : Format("{}", tensor.IntAt(index));
  }
}

}  // namespace

int64_t ElementCount(const Ints& sizes) {
  int64_t count = 1;
  bool overflows = false;
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0) throw InvalidArgument("shape {} has a negative size", ToString(sizes));
    empty |= size == 0;
    // Zeros are left out, so that any part of an accepted shape has a product too.
    overflows |= size != 0 && __builtin_mul_overflow(count, size, &count);
  }
  if (overflows) throw ResourceExhausted("a tensor of shape {} is too large", ToString(sizes));
  return empty ? 0 : count;
}

Tensor Tensor::Allocate(DType dtype, Ints shape) {
  if (BitWidth(dtype) == 0) throw Unimplemented("{} tensors can only be carried", ToString(dtype));
  const size_t bytes = ByteSize(dtype, shape);
  std::shared_ptr<const std::byte> data = AllocateBytes(bytes);
  if (!data) {
    throw ResourceExhausted("out of memory for a {}{} tensor of {}", ToString(dtype),
                            ToString(shape), FormatBytes(bytes));
  }
  Tensor tensor = Share(dtype, std::move(shape), std::move(data), bytes);
  // The spare bits of the last byte are compared and hashed too.
  if (BitWidth(dtype) < 8 && bytes > 0) tensor.mutable_bytes()[bytes - 1] = {};
  return tensor;
}

Tensor Tensor::Zeros(DType dtype, Ints shape) {
  Tensor tensor = Allocate(dtype, std::move(shape));
  std::memset(tensor.mutable_bytes(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::Full(DType dtype, Ints shape, double value) {
  if (IsNarrow(dtype)) return Full(DType::kFloat32, std::move(shape), value).Cast(dtype);
  Tensor tensor = Allocate(dtype, std::move(shape));
  if (tensor.size() == 0) return tensor;
  tensor.WriteDoubles(0, 1, &value);
  for (size_t filled = ByteWidth(dtype); filled < tensor.byte_size(); filled *= 2) {
    std::memcpy(tensor.mutable_bytes() + filled, tensor.bytes(),
                std::min(filled, tensor.byte_size() - filled));
  }
  return tensor;
}

Tensor Tensor::OfInts(const Ints& values) {
  return FromInts(DType::kInt64, {std::ssize(values)}, values);
}

Tensor Tensor::FromDoubles(DType dtype, Ints shape, const std::vector<double>& values) {
  Tensor tensor = Allocate(dtype, std::move(shape));
  TENON_CHECK(tensor.size() == std::ssize(values));
  tensor.WriteDoubles(0, tensor.size(), values.data());
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Ints shape, const Ints& values) {
  Tensor tensor = Allocate(dtype, std::move(shape));
  TENON_CHECK(tensor.size() == std::ssize(values));
  tensor.WriteInts(0, tensor.size(), values.data());
  return tensor;
}

Tensor Tensor::Share(DType dtype, Ints shape, std::shared_ptr<const std::byte> data,
                     size_t byte_size) {
  if (dtype != DType::kString && byte_size != ByteSize(dtype, shape)) {
    throw InvalidArgument("a {}{} tensor takes {} bytes, but has {}", ToString(dtype),
                          ToString(shape), ByteSize(dtype, shape), byte_size);
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = ElementCount(shape);
  tensor.shape_ = std::move(shape);
  tensor.byte_size_ = byte_size;
  tensor.data_ = std::move(data);
  return tensor;
}

Tensor Tensor::Defer(DType dtype, Ints shape, std::shared_ptr<const DeferredBytes> bytes) {
  const size_t byte_size = ByteSize(dtype, shape);
  Tensor tensor = Share(dtype, std::move(shape), nullptr, byte_size);
  tensor.deferred_ = std::move(bytes);
  return tensor;
}

int64_t Tensor::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    throw InvalidArgument("a tensor of shape {} has no axis {}", ToString(shape_), axis);
  }
  return shape_[axis < 0 ? axis + rank() : axis];
}

double Tensor::DoubleAt(int64_t index) const {
  double value = 0;
  ReadDoubles(index, 1, &value);
  return value;
}

int64_t Tensor::IntAt(int64_t index) const {
  int64_t value = 0;
  ReadInts(index, 1, &value);
  return value;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(size_);
  ReadDoubles(0, size_, values.data());
  return values;
}

Ints Tensor::ToInts() const {
  Ints values(size_);
  ReadInts(0, size_, values.data());
  return values;
}

Tensor Tensor::Reshaped(Ints shape) const {
  if (ElementCount(shape) != size_) {
    throw InvalidArgument("cannot reshape {} to {}", ToString(shape_), ToString(shape));
  }
  if (shape == shape_) return *this;
  // Nothing about the result would show that other tensors lie in the deferred bytes.
  return Share(dtype_, std::move(shape), deferred_ ? Copy().data_ : data_, byte_size_);
}

Tensor Tensor::Copy() const {
  if (!defined()) return {};
  Tensor copy = Allocate(DType::kUInt8, {static_cast<int64_t>(byte_size_)});
  std::copy_n(bytes(), byte_size_, copy.mutable_bytes());
  return Share(dtype_, shape_, copy.data_, byte_size_);
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && byte_size_ == other.byte_size_ &&
         (byte_size_ == 0 || bytes() == other.bytes() ||
          std::memcmp(bytes(), other.bytes(), byte_size_) == 0);
}

uint64_t Tensor::Hash() const {
  Ints parts = shape_;
  parts.push_back(static_cast<int64_t>(dtype_));
  parts.push_back(static_cast<int64_t>(HashBytes(bytes(), byte_size_)));
  return HashBytes(parts.data(), parts.size() * sizeof(int64_t));
}

void Tensor::ExpectDType(DType expected) const {
  if (dtype_ != expected) {
    throw InvalidArgument("expected a {} tensor, not {}", ToString(expected), ToString(dtype_));
  }
}

std::string ToString(const Tensor& tensor, int64_t max_values) {
  std::string text = Format("{}{}", ToString(tensor.dtype()), ToString(tensor.shape()));
  if (tensor.size() > max_values || !IsNumeric(tensor.dtype())) return text;
  std::vector<std::string> values;
  for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(ElementText(tensor, i));
  return Format("{} {{{}}}", text, Join(values));
}

}  // namespace tenon
