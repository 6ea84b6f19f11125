#include "backends/cpu/kernels/cast.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

template <typename T>
void ToFloat(const Plane& plane) {
  std::copy_n(plane.operands[1].Row<T>(0), plane.columns, plane.operands[0].Row<float>(0));
}

void BoolToFloat(const Plane& plane) {
  const uint8_t* from = plane.operands[1].Row<uint8_t>(0);
  std::transform(from, from + plane.columns, plane.operands[0].Row<float>(0),
                 [](uint8_t flag) { return flag != 0 ? 1.f : 0.f; });
}

// ONNX leaves the result undefined for a float outside the integer's range.
void FloatToInt32(const Plane& plane) {
  const float* from = plane.operands[1].Row<float>(0);
  std::transform(from, from + plane.columns, plane.operands[0].Row<int32_t>(0), [](float x) {
    return static_cast<int32_t>(std::abs(x) <= 0x1p31f - 128 ? x : x < 0 ? -0x1p31f : 0);
  });
}

void BFloat16ToFloat(const Plane& plane) {
  const uint16_t* from = plane.operands[1].Row<uint16_t>(0);
  std::transform(from, from + plane.columns, plane.operands[0].Row<uint32_t>(0),
                 [](uint32_t bits) { return bits << 16; });
}

// Ties go to even. A NaN stays one, whatever its low bits are.
void FloatToBFloat16(const Plane& plane) {
  const float* from = plane.operands[1].Row<float>(0);
  std::transform(from, from + plane.columns, plane.operands[0].Row<uint16_t>(0), [](float x) {
    const auto bits = std::bit_cast<uint32_t>(x);
    return static_cast<uint16_t>(
        (std::isnan(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  });
}

// For one contiguous row; null if the conversion has no routine of its own.
PlaneRoutine DirectRoutine(DType from, DType to) {
  if (from == DType::kFloat32 && to == DType::kFloat16) return NarrowToFloat16Routine();
  if (from == DType::kFloat32 && to == DType::kInt32) return FloatToInt32;
  if (from == DType::kFloat32 && to == DType::kBFloat16) return FloatToBFloat16;
  if (to != DType::kFloat32) return nullptr;
  if (from == DType::kBFloat16) return BFloat16ToFloat;
  if (from == DType::kFloat16) return WidenFloat16Routine();
  if (from == DType::kBool) return BoolToFloat;
  if (from == DType::kUInt8) return ToFloat<uint8_t>;
  if (from == DType::kInt8) return ToFloat<int8_t>;
  return from == DType::kInt32 ? ToFloat<int32_t> : nullptr;
}

// Passes through a type that holds every value of the operand's.
template <typename Wide, auto kRead, auto kWrite>
void ConvertThrough(const Tensor& from, Tensor& to, int64_t first, int64_t end) {
  std::array<Wide, 512> chunk;
  for (; first < end; first += std::ssize(chunk)) {
    const int64_t count = std::min<int64_t>(std::ssize(chunk), end - first);
    (from.*kRead)(first, count, chunk.data());
    (to.*kWrite)(first, count, chunk.data());
  }
}

Verdict SupportsCast(const Node& node) {
  const DType from = node.input(0)->dtype(), to = node.output()->dtype();
  if (IsComputable(from) && IsComputable(to) && from != DType::kUInt64) return true;
  return Verdict::No(Format("it converts {} to {}", ToString(from), ToString(to)));
}

Kernel MakeCast(const KernelRequest& request) {
  const TensorSpec x = request.inputs[0], y = request.outputs[0];
  const int threads = request.threads;
  if (x.dtype == y.dtype) return Kernel::View();
  if (const std::optional<LoopNest> direct = Conversion(x.size(), x.dtype, y.dtype)) {
    return Kernel::Running([nest = *direct, threads](const Buffers& buffers) {
      nest.Run(threads, buffers.Out(), {buffers.In(0)});
    });
  }
  const auto convert = IsFloat(x.dtype)
                           ? ConvertThrough<double, &Tensor::ReadDoubles, &Tensor::WriteDoubles>
                           : ConvertThrough<int64_t, &Tensor::ReadInts, &Tensor::WriteInts>;
  return {.bind = [=](const Buffers& buffers) -> Launch {
    return [=, from = x.Over(buffers.inputs[0]), to = y.Over(buffers.outputs[0])]() mutable {
      ParallelFor(threads, from.size(), 1,
                  [&](int64_t first, int64_t end) { convert(from, to, first, end); });
    };
  }};
}

}  // namespace

std::optional<LoopNest> Conversion(int64_t count, DType from, DType to) {
  const PlaneRoutine routine = DirectRoutine(from, to);
  if (!routine) return std::nullopt;
  return LoopNest({count}, {DenseView({1}, to), DenseView({1}, from)}, {routine});
}

void AddCastKernel(KernelTable& table) { table["Cast"] = {MakeCast, SupportsCast, KeepsLayout}; }

}  // namespace tenon::cpu
