#include "passes/precision/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::precision {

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
