// Element types. Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

// Numbered as in ONNX, so that a Cast's `to` attribute is a DType.
enum class DType : std::uint8_t {
  kUnknown = 0,
  kFloat32,
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kFloat64,
  kUInt32,
  kUInt64,
  kComplex64,
  kComplex128,
  kBFloat16,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kUInt4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUInt2,
  kInt2,
};

// "float32", "int64", ...
std::string_view ToString(DType dtype);
std::optional<DType> ParseDType(std::string_view name);
// Throws InvalidArgument, at `place`, for a name that ParseDType does not know.
DType DTypeFromName(std::string_view name, std::string_view place);
// Throws InvalidArgument for a number that names no type.
DType DTypeFromNumber(int64_t number);

// Bits per element; 0 for strings.
int BitWidth(DType dtype);
// Bytes per element. Throws Unimplemented for strings and types narrower than a byte.
size_t ByteWidth(DType dtype);

// These four describe the types that tenon computes with.
bool IsFloat(DType dtype);       // float16, bfloat16, float32, float64
bool IsInteger(DType dtype);     // 8 to 64 bits
bool IsSigned(DType dtype);      // A float or a signed integer.
bool IsComputable(DType dtype);  // A float, an integer or bool.

// Narrow types hold quantised numbers. They are converted and moved, but take part in no
// arithmetic.
bool IsNarrowFloat(DType dtype);  // The float8 types and float4e2m1.
bool IsNarrow(DType dtype);       // Those, and the integers of 4 and 2 bits.
// Computable or narrow: its elements can be read as numbers. All other types are only carried.
bool IsNumeric(DType dtype);

// The finite range of a numeric type.
double Lowest(DType dtype);
double Highest(DType dtype);
// The distance from 1 to the next value of a float type.
double Epsilon(DType dtype);
// Whether every value of `from` is exactly a value of `to`.
bool HoldsEveryValue(DType to, DType from);

// The DType that C++ type T stores; kUnknown if there is none.
template <typename T>
inline constexpr DType kDTypeOf = DType::kUnknown;
template <>
inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <>
inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <>
inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::kUInt8;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::kUInt16;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::kUInt32;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::kUInt64;

}  // namespace tenon
