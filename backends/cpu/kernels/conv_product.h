// A convolution as a matrix product with a row per pixel of the result.
#pragma once

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/patches.h"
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
  MatrixProduct OfGroup(MatrixProduct first, int64_t group) const;

  int threads_;
  int64_t groups_;
  int64_t elements_;
  Patches patches_;
  MatrixProduct sizes_;
};

// Per group, float weights of [outputs, inputs, taps] become the panels of [taps * inputs,
// outputs].
PackedOperand PackedFilters(const KernelRequest& request, size_t input, int64_t groups,
                            ScratchPlan& scratch);

}  // namespace tenon::cpu
