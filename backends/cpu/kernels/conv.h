// The algorithms for Conv and tenon.FusedConv. The input, the residual and the result all have
// their channels last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cpu/kernels/operands.h"
#include "ops/nn/window.h"

namespace tenon::cpu {

struct Convolution {
  static constexpr size_t kWeights = 1, kBias = 2, kResidual = 3;

  const KernelRequest& request;
  const TensorSpec& x;
  const TensorSpec& y;
  Window window;
  int64_t groups;
  // Channels per group.
  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  Epilogue activation;
};

// Of a node with Conv's attributes, whose operands start with x and w.
Convolution ConvolutionOf(const KernelRequest& request);

// Any convolution, as a product whose left factor is gathered from the image.
Kernel ProductConv(const Convolution& conv);
// [channels, taps] becomes [taps, channels].
PackedOperand PackedTaps(const KernelRequest& request, size_t input, ScratchPlan& scratch);
// One channel per group.
Kernel DepthwiseConv(const Convolution& conv);
// One group, 3 by 3, with no strides or dilations. Empty for sizes at which it would be slower.
std::optional<Kernel> WinogradConv(const Convolution& conv);
// In bfloat16, for a node of which TakesBFloat16Pairs holds.
Kernel BFloat16Conv(const Convolution& conv);

}  // namespace tenon::cpu
