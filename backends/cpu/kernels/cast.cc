#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "support/errors.h"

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

// For one contiguous row; null if the conversion has no routine of its own.
PlaneRoutine DirectRoutine(DType from, DType to) {
  if (from == DType::kFloat32 && to == DType::kFloat16) return NarrowToFloat16Routine();
  if (from == DType::kFloat32 && to == DType::kInt32) return FloatToInt32;
  if (to != DType::kFloat32) return nullptr;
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
  if (const PlaneRoutine routine = DirectRoutine(x.dtype, y.dtype)) {
    const LoopNest nest({x.size()}, {DenseView({1}, y.dtype), DenseView({1}, x.dtype)}, {routine});
    return Kernel::Running([nest, threads](const Buffers& buffers) {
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

void AddCastKernel(KernelTable& table) { table["Cast"] = {MakeCast, SupportsCast, KeepsLayout}; }

}  // namespace tenon::cpu
