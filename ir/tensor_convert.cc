// Conversions between element types, as ONNX's Cast defines them.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "ir/narrow.h"
#include "ir/tensor.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// A stored bool is any byte, which C++'s bool may not be.
enum class BoolByte : std::uint8_t {};

// ONNX leaves a float outside the integer's range undefined. Here it saturates, and NaN is 0.
int64_t Truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return value <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(value);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<From, BoolByte>) {
    return static_cast<To>(value != BoolByte{});
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return static_cast<BoolByte>(value != 0);
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    const auto wide = static_cast<double>(value);
    if (std::is_same_v<To, uint64_t> && wide >= 0x1p63) {
      return wide < 0x1p64 ? static_cast<To>(wide) : std::numeric_limits<To>::max();
    }
    return static_cast<To>(Truncate(wide));
  } else if constexpr (std::is_same_v<To, __bf16> && std::is_integral_v<From>) {
    return static_cast<To>(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visit>
void WithStorageType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(_Float16{});
    case DType::kBFloat16:
      return visit(__bf16{});
    case DType::kBool:
      return visit(BoolByte{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kUInt64:
      return visit(uint64_t{});
    default:
      throw Unimplemented("{} tensors can only be carried", ToString(dtype));
  }
}

void CheckRange(const Tensor& tensor, int64_t first, int64_t count) {
  if (first < 0 || count < 0 || count > tensor.size() - first) {
    throw OutOfRange("a {} tensor has no element {}", ToString(tensor, 0), first + count - 1);
  }
}

template <typename Wide>
void Read(const Tensor& tensor, int64_t first, int64_t count, Wide* values) {
  CheckRange(tensor, first, count);
  if (IsNarrow(tensor.dtype())) {
    const NarrowCodes& codes = NarrowCodes::Of(tensor.dtype());
    const int bits = BitWidth(tensor.dtype());
    for (int64_t i = 0; i < count; ++i)
      values[i] = Convert<Wide>(codes.Decode(PackedCode(tensor.bytes(), bits, first + i)));
    return;
  }
  WithStorageType(tensor.dtype(), [=, bytes = tensor.bytes()]<typename T>(T) {
    const T* stored = reinterpret_cast<const T*>(bytes) + first;
    for (int64_t i = 0; i < count; ++i) values[i] = Convert<Wide>(stored[i]);
  });
}

template <typename Wide>
void Write(Tensor& tensor, int64_t first, int64_t count, const Wide* values) {
  CheckRange(tensor, first, count);
  if (IsNarrow(tensor.dtype())) {
    const NarrowCodes& codes = NarrowCodes::Of(tensor.dtype());
    const int bits = BitWidth(tensor.dtype());
    const bool floats = std::is_floating_point_v<Wide> || IsNarrowFloat(tensor.dtype());
    for (int64_t i = 0; i < count; ++i) {
      SetPackedCode(
          tensor.mutable_bytes(), bits, first + i,
          floats ? codes.Encode(static_cast<double>(values[i])) : Convert<uint8_t>(values[i]));
    }
    return;
  }
  WithStorageType(tensor.dtype(), [=, bytes = tensor.mutable_bytes()]<typename T>(T) {
    T* stored = reinterpret_cast<T*>(bytes) + first;
    for (int64_t i = 0; i < count; ++i) stored[i] = Convert<T>(values[i]);
  });
}

template <typename Wide>
void CastThrough(const Tensor& from, Tensor& to) {
  std::array<Wide, 1024> chunk;
  for (int64_t first = 0; first < from.size(); first += std::ssize(chunk)) {
    const int64_t count = std::min<int64_t>(std::ssize(chunk), from.size() - first);
    Read(from, first, count, chunk.data());
    Write(to, first, count, chunk.data());
  }
}

}  // namespace

void Tensor::ReadDoubles(int64_t first, int64_t count, double* values) const {
  Read(*this, first, count, values);
}

void Tensor::ReadInts(int64_t first, int64_t count, int64_t* values) const {
  Read(*this, first, count, values);
}

void Tensor::WriteDoubles(int64_t first, int64_t count, const double* values) {
  Write(*this, first, count, values);
}

void Tensor::WriteInts(int64_t first, int64_t count, const int64_t* values) {
  Write(*this, first, count, values);
}

Tensor Tensor::Cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result = Allocate(dtype, shape_);
  const auto is_real = [](DType type) { return IsFloat(type) || IsNarrowFloat(type); };
  if (is_real(dtype_) || (dtype_ == DType::kUInt64 && is_real(dtype))) {
    CastThrough<double>(*this, result);
  } else {
    CastThrough<int64_t>(*this, result);
  }
  return result;
}

}  // namespace tenon
