// A convolution as a matrix product with a row per pixel of the result. The row is never built: the
// product reads it from the image, as runs of contiguous taps. Only padding needs a copy.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/simd/gemm.h"

namespace tenon::cpu {

class ConvProduct {
 public:
  // Each group has `elements` elements of four bytes in each pixel of the image.
  ConvProduct(const Convolution& conv, int64_t elements, ScratchPlan& scratch);

  int64_t depth() const { return sizes_.depth; }

  // `operands` has the addresses, with the image for `a`, and the arithmetic. Its `b` is the first
  // group's [taps * elements, outputs], which the others follow.
  void Run(const Buffers& buffers, const MatrixProduct& operands) const;

 private:
  // Plans the image inside a border of zeros, and returns its strides.
  Ints PlanPadding(const Window& window, const Ints& image, ScratchPlan& scratch);
  const float* Padded(const Buffers& buffers, const float* image) const;
  MatrixProduct OfGroup(MatrixProduct first, int64_t group) const;

  int threads_;
  int64_t groups_;
  int64_t elements_;
  MatrixProduct sizes_;
  Ints positions_;
  Ints position_steps_;
  Ints run_offsets_;
  ScratchPlan::Part padded_;
  std::vector<LoopNest> borders_;
  // Empty if there is no padding.
  std::optional<LoopNest> middle_;
};

// Per group, float weights of [outputs, inputs, taps] become the panels of [taps * inputs,
// outputs].
PackedOperand PackedFilters(const KernelRequest& request, size_t input, int64_t groups,
                            ScratchPlan& scratch);

}  // namespace tenon::cpu
