#include "facts/magnitudes.h"

#include <algorithm>
#include <bit>

namespace tenon {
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

}  // namespace tenon
