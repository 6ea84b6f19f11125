#include "backends/accelerator/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenon::accelerator {
namespace {

constexpr int32_t kMagnitude = 0x7FFFFFFF;
constexpr int32_t kInfinity = 0x7F800000;

// Whether any element's magnitude, as bits, is in [from, to]. Bits order as magnitudes do.
bool AnyBetween(const Tensor& floats, int32_t from, int32_t to) {
  const float* elements = floats.data<float>();
  int32_t found = 0;
  for (int64_t index = 0, size = floats.size(); index < size; ++index) {
    const int32_t bits = std::bit_cast<int32_t>(elements[index]) & kMagnitude;
    found |= static_cast<int32_t>(bits >= from) & static_cast<int32_t>(bits <= to);
  }
  return found != 0;
}

// The least magnitude that rounds to infinity: half a step above the largest number.
double OverflowThreshold(DType dtype) {
  return Highest(dtype) + std::ldexp(Epsilon(dtype), std::ilogb(Highest(dtype)) - 1);
}

// Adding 2^13 times the power of two below x leaves 11 bits of x, rounded to nearest even. Below
// 2^-14 the step stays 2^-24. Scaling by 2^112 and back makes what is 2^16 or more infinite.
float RoundToFloat16(float x) {
  const int32_t exponent = std::clamp(std::bit_cast<int32_t>(x) & kInfinity, 113 << 23, 143 << 23);
  const auto shift = std::bit_cast<float>(exponent + (13 << 23));
  return std::copysign((std::abs(x) + shift - shift) * 0x1p112F * 0x1p-112F, x);
}

}  // namespace

double SmallestNormal(DType dtype) {
  return dtype == DType::kFloat16 ? 0x1p-14 : std::numeric_limits<float>::min();
}

std::optional<double> FindOverflow(const Tensor& tensor, DType chip) {
  if (!IsFloat(chip) || !IsFloat(tensor.dtype()) || Highest(tensor.dtype()) <= Highest(chip))
    return std::nullopt;
  const double threshold = OverflowThreshold(chip);
  if (tensor.dtype() == DType::kFloat32 &&
      !AnyBetween(tensor, std::bit_cast<int32_t>(static_cast<float>(threshold)), kInfinity - 1)) {
    return std::nullopt;
  }
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const double element = tensor.DoubleAt(index);
    if (std::isfinite(element) && std::abs(element) >= threshold) return element;
  }
  return std::nullopt;
}

bool IsFinite(const Tensor& tensor) {
  return !IsFloat(tensor.dtype()) ||
         !AnyBetween(tensor.Cast(DType::kFloat32), kInfinity, kMagnitude);
}

bool HasNan(const Tensor& tensor) {
  return IsFloat(tensor.dtype()) &&
         AnyBetween(tensor.Cast(DType::kFloat32), kInfinity + 1, kMagnitude);
}

Tensor RoundedTo(DType chip, const Tensor& tensor) {
  if (chip != DType::kFloat16 || tensor.dtype() != DType::kFloat32)
    return tensor.Cast(chip).Cast(DType::kFloat32);
  Tensor rounded = Tensor::Allocate(DType::kFloat32, tensor.shape());
  const float* elements = tensor.data<float>();
  std::transform(elements, elements + tensor.size(), rounded.mutable_data<float>(),
                 [](float x) { return RoundToFloat16(x); });
  return rounded;
}

Tensor BeyondRounding(DType chip, const Tensor& held, const Tensor& exact) {
  const auto slack = static_cast<float>(4 * Epsilon(chip));
  const auto whole = static_cast<float>(LargestWhole(chip));
  const Tensor is = held.Cast(DType::kFloat32), should = exact.Cast(DType::kFloat32);
  Tensor merged = Tensor::Allocate(DType::kFloat32, held.shape());
  bool differs = false;
  std::transform(is.data<float>(), is.data<float>() + is.size(), should.data<float>(),
                 merged.mutable_data<float>(), [&](float near, float x) {
                   const bool is_skipped = std::abs(x) > whole && x == std::trunc(x);
                   const bool is_rounded = !is_skipped && std::abs(x - near) <= slack * std::abs(x);
                   differs = differs || (!is_rounded && x != near);
                   return is_rounded ? near : x;
                 });
  return differs ? merged.Cast(held.dtype()) : held;
}

}  // namespace tenon::accelerator
