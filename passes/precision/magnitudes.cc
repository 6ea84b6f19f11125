#include "passes/precision/magnitudes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tenon::precision {
namespace {

// Magnitudes are ordered like their bits, and loops over integers vectorise.
constexpr int32_t kInfinityBits = 0x7f800000;

int32_t MagnitudeBits(float value) { return std::bit_cast<int32_t>(value) & 0x7fffffff; }

}  // namespace

float LargestMagnitude(const Tensor& tensor) {
  const float* values = tensor.data<float>();
  int32_t largest = 0;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const int32_t bits = MagnitudeBits(values[i]);
    largest = std::max(largest, bits & -static_cast<int32_t>(bits < kInfinityBits));
  }
  return std::bit_cast<float>(largest);
}

float SmallestMagnitudeAbove(const Tensor& tensor, float floor) {
  const float* values = tensor.data<float>();
  int32_t smallest = kInfinityBits;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const int32_t bits = MagnitudeBits(values[i]);
    if (bits > MagnitudeBits(floor)) smallest = std::min(smallest, bits);
  }
  return std::bit_cast<float>(smallest);
}

SafeRange::SafeRange(DType half)
    : dtype(half),
      low(half == DType::kFloat16 ? 0x1p-14F : std::numeric_limits<float>::min()),
      high(static_cast<float>(Highest(half) / 2)) {}

Tensor Saturated(const Tensor& tensor, const SafeRange& range) {
  if (!range.Overflows(LargestMagnitude(tensor))) return tensor.Cast(range.dtype);
  Tensor clamped = tensor.Copy();
  float* values = clamped.mutable_data<float>();
  for (int64_t i = 0; i < clamped.size(); ++i) {
    if (std::isfinite(values[i])) values[i] = std::clamp(values[i], -range.high, range.high);
  }
  return clamped.Cast(range.dtype);
}

}  // namespace tenon::precision
