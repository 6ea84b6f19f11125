// The groups of kernels in this package, and what they share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "eval/kernel.h"

namespace tenon::nn {

void AddAttentionKernels(KernelRegistry& kernels);
void AddConvKernels(KernelRegistry& kernels);
void AddDetectionKernels(KernelRegistry& kernels);
void AddNormKernels(KernelRegistry& kernels);
void AddPoolKernels(KernelRegistry& kernels);
void AddRecurrentKernels(KernelRegistry& kernels);
void AddSamplingKernels(KernelRegistry& kernels);

using Doubles = std::vector<double>;

// `kernel`, skipped when all its results are empty: an empty tensor's other sizes may be vast.
ReferenceKernel UnlessEmpty(void (*kernel)(KernelContext&));

// An optional operand's elements, or else `count` times `fallback`.
Doubles DoublesOr(const KernelContext& context, size_t input, int64_t count, double fallback = 0);

// Rounds halves to even, and saturates.
double RoundToInteger(double value, DType dtype);

}  // namespace tenon::nn
