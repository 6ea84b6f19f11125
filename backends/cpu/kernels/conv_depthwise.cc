// Convolutions with one channel to a group.

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/sliding_window.h"

namespace tenon::cpu {

PackedOperand PackedTaps(const KernelRequest& request, size_t input, ScratchPlan& scratch) {
  const TensorSpec& w = request.inputs[input];
  return PackedTransposed(request, input, "depthwise", {w.shape[0], w.size() / w.shape[0]}, {1, 0},
                          scratch);
}

Kernel DepthwiseConv(const Convolution& conv) {
  ScratchPlan scratch;
  const SlidingWindow window(conv.request.threads, conv.x.shape, conv.window, /*counts_pads=*/false,
                             scratch);
  const PackedOperand weights = PackedTaps(conv.request, Convolution::kWeights, scratch);
  const auto run = [window, weights, activation = conv.activation](const Buffers& buffers) {
    const float *packed = weights.Get(buffers), *residual = buffers.In(Convolution::kResidual);
    window.ForEachRow(buffers, [&](const WindowRow& row, int64_t offset) {
      Windows().depthwise(
          row, {packed, row.channels, row.channels},
          {buffers.In(Convolution::kBias), residual ? residual + offset : nullptr, activation},
          buffers.Out() + offset);
    });
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace tenon::cpu
