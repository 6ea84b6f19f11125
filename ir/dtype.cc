#include "ir/dtype.h"

#include <array>
#include <cmath>

#include "ir/narrow.h"
#include "support/make_error.h"

namespace tenon {
namespace {

enum class Family : std::uint8_t {
  kCarried,
  kNarrowInteger,
  kNarrowFloat,
  // From here on, tenon computes with them.
  kBool,
  kUnsigned,
  kSigned,
  kFloat,
};

struct Facts {
  std::string_view name;
  int bits;
  Family family = Family::kCarried;
  // Binary digits of magnitude that are held exactly.
  int digits = 0;
  // Every finite magnitude is below 2 to this power.
  int max_exponent = 0;
};

// Indexed by DType.
constexpr std::array<Facts, 27> kFacts = {{
    {"?", 0},
    {"float32", 32, Family::kFloat, 24, 128},
    {"uint8", 8, Family::kUnsigned, 8, 8},
    {"int8", 8, Family::kSigned, 7, 7},
    {"uint16", 16, Family::kUnsigned, 16, 16},
    {"int16", 16, Family::kSigned, 15, 15},
    {"int32", 32, Family::kSigned, 31, 31},
    {"int64", 64, Family::kSigned, 63, 63},
    {"string", 0},
    {"bool", 8, Family::kBool, 1, 1},
    {"float16", 16, Family::kFloat, 11, 16},
    {"float64", 64, Family::kFloat, 53, 1024},
    {"uint32", 32, Family::kUnsigned, 32, 32},
    {"uint64", 64, Family::kUnsigned, 64, 64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16, Family::kFloat, 8, 128},
    {"float8e4m3fn", 8, Family::kNarrowFloat},
    {"float8e4m3fnuz", 8, Family::kNarrowFloat},
    {"float8e5m2", 8, Family::kNarrowFloat},
    {"float8e5m2fnuz", 8, Family::kNarrowFloat},
    {"uint4", 4, Family::kNarrowInteger},
    {"int4", 4, Family::kNarrowInteger},
    {"float4e2m1", 4, Family::kNarrowFloat},
    {"float8e8m0", 8, Family::kNarrowFloat},
    {"uint2", 2, Family::kNarrowInteger},
    {"int2", 2, Family::kNarrowInteger},
}};

const Facts& FactsOf(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view ToString(DType dtype) { return FactsOf(dtype).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t number = 1; number < kFacts.size(); ++number) {
    if (kFacts[number].name == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

DType DTypeFromName(std::string_view name, std::string_view place) {
  if (const std::optional<DType> dtype = ParseDType(name)) return *dtype;
  throw InvalidArgument("{}: '{}' is not an element type", place, name)
      .WithHint("Types are named as in NumPy: float32, int64, bool.");
}

DType DTypeFromNumber(int64_t number) {
  if (number <= 0 || number >= static_cast<int64_t>(kFacts.size())) {
    throw InvalidArgument("{} is not the number of an element type", number);
  }
  return static_cast<DType>(number);
}

int BitWidth(DType dtype) { return FactsOf(dtype).bits; }

size_t ByteWidth(DType dtype) {
  if (BitWidth(dtype) < 8)
    throw Unimplemented("this cannot be done to {} tensors", ToString(dtype));
  return BitWidth(dtype) / 8;
}

bool IsFloat(DType dtype) { return FactsOf(dtype).family == Family::kFloat; }

bool IsInteger(DType dtype) {
  return FactsOf(dtype).family == Family::kSigned || FactsOf(dtype).family == Family::kUnsigned;
}

bool IsSigned(DType dtype) { return IsFloat(dtype) || FactsOf(dtype).family == Family::kSigned; }

bool IsComputable(DType dtype) { return FactsOf(dtype).family >= Family::kBool; }

bool IsNarrowFloat(DType dtype) { return FactsOf(dtype).family == Family::kNarrowFloat; }

bool IsNarrow(DType dtype) {
  return IsNarrowFloat(dtype) || FactsOf(dtype).family == Family::kNarrowInteger;
}

bool IsNumeric(DType dtype) { return FactsOf(dtype).family != Family::kCarried; }

double Highest(DType dtype) {
  if (IsNarrow(dtype)) return NarrowCodes::Of(dtype).highest();
  const Facts& facts = FactsOf(dtype);
  return std::ldexp(1 - std::ldexp(1.0, -facts.digits), facts.max_exponent);
}

double Lowest(DType dtype) {
  if (IsNarrow(dtype)) return NarrowCodes::Of(dtype).lowest();
  if (IsFloat(dtype)) return -Highest(dtype);
  return IsSigned(dtype) ? -std::ldexp(1.0, FactsOf(dtype).digits) : 0;
}

double Epsilon(DType dtype) { return std::ldexp(1.0, 1 - FactsOf(dtype).digits); }

bool HoldsEveryValue(DType to, DType from) {
  if (to == from) return to != DType::kUnknown;
  if (!IsComputable(to) || !IsComputable(from)) return false;
  if ((IsFloat(from) && !IsFloat(to)) || (IsSigned(from) && !IsSigned(to))) return false;
  return FactsOf(to).digits >= FactsOf(from).digits &&
         FactsOf(to).max_exponent >= FactsOf(from).max_exponent;
}

}  // namespace tenon
