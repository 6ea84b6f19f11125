#include "backends/cpu/kernels/narrow_floats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/cpu/simd/pointwise.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kRun = 1024;

bool FitsBFloat16(const float* values, int64_t count) {
  uint32_t bits = 0;
  for (int64_t i = 0; i < count; ++i) bits |= std::bit_cast<uint32_t>(values[i]);
  return (bits & 0xFFFF) == 0;
}

bool FitsFloat16(const float* values, int64_t count) {
  std::array<uint16_t, kRun> narrow;
  std::array<float, kRun> wide;
  NarrowToFloat16(values, count, narrow.data());
  WidenFloat16(narrow.data(), count, wide.data());
  // Without the instruction, LoadWidened does not keep infinities.
  return std::equal(values, values + count, wide.begin(),
                    [](float a, float b) { return a == b && std::isfinite(a); });
}

bool EveryRun(const Tensor& tensor, bool (*fits)(const float*, int64_t)) {
  for (int64_t first = 0; first < tensor.size(); first += kRun) {
    if (!fits(tensor.data<float>() + first, std::min(kRun, tensor.size() - first))) return false;
  }
  return true;
}

}  // namespace

FloatFormat FormatOf(DType dtype) {
  return dtype == DType::kFloat16    ? FloatFormat::kFloat16
         : dtype == DType::kBFloat16 ? FloatFormat::kBFloat16
                                     : FloatFormat::kFloat32;
}

void WidenFloat16(const void* from, int64_t count, float* to) {
  static const PlaneRoutine kWiden = WidenFloat16Routine();
  kWiden({1, count, {{to, 0, 1}, {const_cast<void*>(from), 0, 1}}});
}

void NarrowToFloat16(const float* from, int64_t count, void* to) {
  static const PlaneRoutine kNarrow = NarrowToFloat16Routine();
  kNarrow({1, count, {{to, 0, 1}, {const_cast<float*>(from), 0, 1}}});
}

DType NarrowestExactType(const Tensor& tensor) {
  return EveryRun(tensor, FitsBFloat16)  ? DType::kBFloat16
         : EveryRun(tensor, FitsFloat16) ? DType::kFloat16
                                         : DType::kFloat32;
}

Tensor Narrowed(const Tensor& tensor, DType dtype) {
  Tensor narrow = Tensor::Allocate(dtype, tensor.shape());
  const float* from = tensor.data<float>();
  auto* to = reinterpret_cast<uint16_t*>(narrow.mutable_bytes());
  if (dtype == DType::kFloat16) {
    NarrowToFloat16(from, tensor.size(), to);
  } else {
    std::transform(from, from + tensor.size(), to,
                   [](float value) { return std::bit_cast<uint32_t>(value) >> 16; });
  }
  return narrow;
}

}  // namespace tenon::cpu
