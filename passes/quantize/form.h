#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/dtype.h"

namespace tenon {

// The quantised models that a target runs well: `TargetDef("npu").With(QuantizedForm{...})`. The
// defaults suit ONNX Runtime on a CPU, and serve a target that says nothing.
struct QuantizedForm {
  using Operators = std::set<std::string, std::less<>>;

  // The pass, or the group with that pass, before which quantising goes. By default it goes where
  // the target's other precision passes do.
  std::string before = {};

  // Each is int8 or uint8. Weights are symmetric, so uint8 ones have the zero point 128.
  DType activations = DType::kUInt8;
  DType weights = DType::kInt8;
  bool symmetric_activations = false;
  bool per_channel = true;
  // Whether a bias is int32, rather than float32.
  bool integer_bias = true;
  // Whether its kernels may add each two products in 16 bits, which saturate. Only with int8
  // weights.
  bool adds_pairs_in_16_bits = true;

  // The layers that it has 8-bit kernels for, and the operators that it runs in 8 bits between
  // them, beside those that only move data.
  Operators layers = {"Conv", "Gemm", "MatMul"};
  Operators between_layers = {"Add",       "AveragePool", "Concat", "GlobalAveragePool",
                              "LeakyRelu", "Mul",         "Sigmoid"};
  // Whether it has no float kernels, so that every operator is to be quantised.
  bool integers_only = false;
  // Whether a convolution is an integer kernel only if its result is rounded for all its readers.
  bool rounds_results = true;
  // The chains that it computes with no rounding in between. Any may end in a Relu or a Clip.
  std::vector<std::vector<std::string>> fused = {};
  // Whether it quantises, unasked, a float layer that stands between DequantizeLinear and
  // QuantizeLinear.
  bool quantizes_layers_between_pairs = true;

  // Whether it has DynamicQuantizeLinear and MatMulInteger, and can Gather from 8-bit tables.
  bool dynamic = true;
  // Whether 4-bit blocks may have zero points.
  bool int4_zero_points = true;
};

}  // namespace tenon
