// Conversions between float32 and integer levels, per tensor or per axis.

#include <algorithm>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/levels.h"
#include "ops/fused/quantization.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Ties go to even, and NaN to the low end of the range.
template <typename Level>
Level ToLevel(float scaled, int zero_point) {
  const auto low = static_cast<float>(std::numeric_limits<Level>::min() - zero_point);
  const auto high = static_cast<float>(std::numeric_limits<Level>::max() - zero_point);
  // Adding this leaves no bits for a fraction.
  constexpr float kRounder = 0x1.8p23f;
  const float bounded = std::min(high, std::max(low, scaled));
  return static_cast<Level>(static_cast<int>(bounded + kRounder - kRounder) + zero_point);
}

template <typename Level>
float FromLevel(Level level, float scale, Level zero_point) {
  return static_cast<float>(level - zero_point) * scale;
}

template <typename Level>
Level FromFloat(float x, float scale, Level zero_point) {
  return ToLevel<Level>(x / scale, zero_point);
}

template <typename From, typename Level, auto kConvert>
void Convert(const Plane& plane) {
  using To = decltype(kConvert({}, {}, {}));
  const auto [y, x, scale, zero] = plane.operands;
  const int64_t columns = plane.columns;
  for (int64_t row = 0; row < plane.rows; ++row) {
    To* __restrict to = y.Row<To>(row);
    const From* from = x.Row<From>(row);
    const float* scales = scale.Row<float>(row);
    const Level* zeros = zero.Row<Level>(row);
    if (x.column_step == 1 && scale.column_step == 0 && zero.column_step == 0 &&
        IsOrdinaryScale(*scales)) {
      constexpr uint8_t kFlip = std::is_signed_v<Level> ? kSignBit : 0;
      const LevelMap map = {*scales, *zeros + kFlip};
      if constexpr (std::is_same_v<From, float>) {
        Levels().quantize(from, columns, map, kFlip, reinterpret_cast<uint8_t*>(to));
      } else {
        Levels().dequantize(reinterpret_cast<const uint8_t*>(from), columns, map, kFlip, to);
      }
      continue;
    }
    for (int64_t j = 0; j < columns; ++j) {
      to[j] = kConvert(from[j * x.column_step], scales[j * scale.column_step],
                       zeros[j * zero.column_step]);
    }
  }
}

template <typename Level>
PlaneRoutine Routine(bool quantizes) {
  return quantizes ? Convert<float, Level, FromFloat<Level>>
                   : Convert<Level, Level, FromLevel<Level>>;
}

Verdict SupportsLinear(const Node& node) {
  const bool quantizes = node.Is("QuantizeLinear");
  const DType level = (quantizes ? node.output() : node.input(0))->dtype();
  const DType real = (quantizes ? node.input(0) : node.output())->dtype();
  if (node.Int("block_size") != 0) return Verdict::No("it has a scale per block");
  if (node.IntOr("precision", 0) != 0) return Verdict::No("it names a precision");
  if ((level == DType::kInt8 || level == DType::kUInt8) && real == DType::kFloat32 &&
      node.input(1)->dtype() == DType::kFloat32) {
    return true;
  }
  return Verdict::No(Format("it converts between {} and {}", ToString(real), ToString(level)));
}

Kernel MakeLinear(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  const bool quantizes = request.node.Is("QuantizeLinear");
  const DType level = quantizes ? y.dtype : x.dtype;
  const auto along_axis = [&](size_t input, DType dtype) -> TensorSpec {
    if (!request.Has(input) || request.inputs[input].size() == 1) return {dtype};
    Ints shape(x.rank() - NormalizeAxis(request.node.Int("axis"), x.rank()), 1);
    shape[0] = request.inputs[input].size();
    return {dtype, shape};
  };
  const LoopNest nest = Broadcasting(
      y, {x, along_axis(1, DType::kFloat32), along_axis(2, level)},
      {level == DType::kInt8 ? Routine<int8_t>(quantizes) : Routine<uint8_t>(quantizes)});
  return Kernel::Running([nest, threads = request.threads](const Buffers& buffers) {
    static constexpr uint8_t kZero = 0;
    nest.Run(threads, buffers.Out(),
             {buffers.In(0), buffers.In(1), buffers.In(2) ? buffers.In<uint8_t>(2) : &kZero});
  });
}

Kernel MakeDynamic(const KernelRequest& request) {
  const TensorSpec scale_spec = {DType::kFloat32}, zero_spec = {DType::kUInt8};
  const LoopNest nest = Broadcasting(request.outputs[0], {request.inputs[0], scale_spec, zero_spec},
                                     {Routine<uint8_t>(/*quantizes=*/true)});
  using Range = std::pair<float, float>;
  const auto run = [nest, size = request.inputs[0].size(),
                    threads = request.threads](const Buffers& buffers) {
    const std::span by_thread(buffers.Scratch<Range>(), threads);
    std::ranges::fill(by_thread, Range());
    ParallelFor(threads, size, 1, [&](int64_t first, int64_t end) {
      by_thread[PartNumber()] = Levels().range_around_zero(buffers.In(0) + first, end - first);
    });
    const float low = std::ranges::min(by_thread, {}, &Range::first).first;
    const float high = std::ranges::max(by_thread, {}, &Range::second).second;
    const float scale = *buffers.Out(1) = low == high ? 1 : (high - low) / 255;
    *buffers.Out<uint8_t>(2) = ToLevel<uint8_t>(-low / scale, 0);
    nest.Run(threads, buffers.Out(), {buffers.In(0), buffers.Out(1), buffers.Out(2)});
  };
  return Kernel::Running(run, request.threads * sizeof(Range));
}

Verdict SupportsDynamic(const Node& node) {
  return node.input(0)->dtype() == DType::kFloat32 ? Verdict(true) : OnFloat32(node);
}

}  // namespace

void AddQuantizeKernels(KernelTable& table) {
  table["DynamicQuantizeLinear"] = {MakeDynamic, SupportsDynamic, KeepsLayout};
  table["QuantizeLinear"] = table["DequantizeLinear"] = {MakeLinear, SupportsLinear, KeepsLayout};
}

}  // namespace tenon::cpu
