#include "ir/narrow.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "support/make_error.h"

namespace tenon {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A sign bit, then the exponent, then the mantissa. Codes without their sign rise with magnitude.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  int sign;
  // The code of the largest finite number, of what a larger one becomes, and of NaN.
  int largest;
  int overflow;
  int nan;

  // In the "fnuz" types and no others, the code of -0 stands for NaN.
  bool HasMinusZero() const { return nan != 0x80; }
};

FloatFormat FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4M3FN:
      return {3, 7, 0x80, 0x7E, 0x7F, 0x7F};
    case DType::kFloat8E4M3FNUZ:
      return {3, 8, 0x80, 0x7F, 0x80, 0x80};
    case DType::kFloat8E5M2:
      return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5M2FNUZ:
      return {2, 16, 0x80, 0x7F, 0x80, 0x80};
    default:
      // float4e2m1 has neither infinity nor NaN.
      return {1, 1, 0x8, 0x7, 0x7, 0x8};
  }
}

double DecodeFloat(const FloatFormat& format, int code) {
  if (code == format.sign && !format.HasMinusZero()) return kNaN;
  const int magnitude = code & (format.sign - 1);
  const int exponent = magnitude >> format.mantissa_bits, unit = 1 << format.mantissa_bits;
  double value = std::ldexp(magnitude % unit + (exponent > 0 ? unit : 0),
                            std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (magnitude > format.largest)
    value = magnitude == format.overflow && magnitude != format.nan ? kInfinity : kNaN;
  return code == magnitude ? value : -value;
}

int EncodeFloat(const FloatFormat& format, double value, bool saturate) {
  const int sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | format.nan;
  // Every such type's range ends well within these bounds.
  const double magnitude = std::clamp(std::abs(value), 0x1p-64, 0x1p64);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  // A mantissa that rounds up to 2 carries into the exponent.
  const int code =
      ((exponent + format.bias - 1) << format.mantissa_bits) +
      static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  if (code > format.largest) return sign | (saturate ? format.largest : format.overflow);
  return code == 0 && !format.HasMinusZero() ? 0 : sign | code;
}

// float8e8m0 holds the powers of two from 2^-127 to 2^127, and NaN.
constexpr int kPowerBias = 127, kLargestPower = 0xFE, kPowerNaN = 0xFF;

int EncodePower(double value, NarrowRounding rounding) {
  using Mode = NarrowRounding::Mode;
  if (std::isnan(value)) return kPowerNaN;
  // A negative number counts as too small, as in ONNX Runtime.
  const double magnitude = std::clamp(value, 0x1p-200, 0x1p200);
  const int exponent = std::ilogb(magnitude);
  const double fraction = std::ldexp(magnitude, -exponent);
  const bool up = rounding.mode == Mode::kUp ? fraction > 1
                                             : rounding.mode == Mode::kNearest && fraction >= 1.5;
  const int code = exponent + (up ? 1 : 0) + kPowerBias;
  const int bounded = std::clamp(code, 0, kLargestPower);
  return bounded == code || rounding.saturate ? bounded : kPowerNaN;
}

double ValueOf(DType dtype, int code) {
  if (dtype == DType::kFloat8E8M0)
    return code == kPowerNaN ? kNaN : std::ldexp(1.0, code - kPowerBias);
  if (IsNarrowFloat(dtype)) return DecodeFloat(FormatOf(dtype), code);
  const int count = 1 << BitWidth(dtype);
  const bool is_signed = dtype == DType::kInt4 || dtype == DType::kInt2;
  return is_signed && code >= count / 2 ? code - count : code;
}

}  // namespace

NarrowCodes::NarrowCodes(DType dtype) : dtype_(dtype), lowest_(kInfinity) {
  for (int code = 0; code < 1 << BitWidth(dtype); ++code) {
    const double value = values_[code] = ValueOf(dtype, code);
    if (!std::isfinite(value)) continue;
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
  }
}

const NarrowCodes& NarrowCodes::Of(DType dtype) {
  TENON_CHECK(IsNarrow(dtype));
  constexpr auto kFirst = static_cast<size_t>(DType::kFloat8E4M3FN);
  static const std::vector<NarrowCodes> kAll = [] {
    std::vector<NarrowCodes> all;
    for (size_t number = kFirst; number <= static_cast<size_t>(DType::kInt2); ++number)
      all.push_back(NarrowCodes(static_cast<DType>(number)));
    return all;
  }();
  return kAll[static_cast<size_t>(dtype) - kFirst];
}

uint8_t NarrowCodes::Encode(double value, NarrowRounding rounding) const {
  if (dtype_ == DType::kFloat8E8M0) return EncodePower(value, rounding);
  if (IsNarrowFloat(dtype_)) return EncodeFloat(FormatOf(dtype_), value, rounding.saturate);
  if (!(std::abs(value) < 0x1p62)) return 0;
  return std::llround(value) & ((1 << BitWidth(dtype_)) - 1);
}

void NarrowCodes::Pack(std::span<const double> values, NarrowRounding rounding,
                       std::byte* bytes) const {
  const int bits = BitWidth(dtype_);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    SetPackedCode(bytes, bits, i, Encode(values[i], rounding));
}

}  // namespace tenon
