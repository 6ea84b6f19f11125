// Conv, tenon.FusedConv and ConvTranspose at known sizes:
//
//   y = activation(conv(x, w) + bias + residual)
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/fused/activation.h"
#include "ops/nn/window.h"
#include "runtime/backend.h"

namespace tenon {

// Of a tensor that is plain or channels-last, by axis of its shape, in elements.
Ints StridesOf(const TensorSpec& spec);

// A Window whose sizes are numbers, with those of the image under it.
struct WindowSizes {
  WindowSizes(const Window& window, const TensorSpec& x);

  Ints input;
  Ints output;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints pads_end;
};

struct ConvProblem {
  // The places of the operands. The residual has the result's shape, and a layout of its own.
  static constexpr size_t kInput = 0, kWeights = 1, kBias = 2, kResidual = 3;

  DType dtype;
  // The weights are [groups * outputs, inputs, kernel...], or if transposed
  // [groups * inputs, outputs, kernel...].
  bool transposed;
  int64_t batch;
  int64_t groups;
  // Channels of one group.
  int64_t inputs;
  int64_t outputs;
  WindowSizes window;
  bool has_bias;
  bool has_residual;
  Activation activation;
};

ConvProblem ReadConv(const KernelRequest& request);

}  // namespace tenon
