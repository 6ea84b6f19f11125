#pragma once

#include <string_view>

#include "eval/kernel.h"

namespace tenon::math {

// Adds a kernel that is only ever run on computable types, and when some result has elements.
void AddKernel(KernelRegistry& kernels, std::string_view op, ReferenceKernel kernel);
// The same for one that takes the narrow types too.
void AddConvertingKernel(KernelRegistry& kernels, std::string_view op, ReferenceKernel kernel);

// Whether any operand holds floats.
bool ReadsFloats(const KernelContext& context);

// The kernel that runs `on_floats` if ReadsFloats, and else `on_integers`.
ReferenceKernel FloatsOr(void (*on_floats)(KernelContext&), void (*on_integers)(KernelContext&));

// Each is defined in the file of its name.
void AddElementwiseKernels(KernelRegistry& kernels);
void AddReduceKernels(KernelRegistry& kernels);
void AddAxisKernels(KernelRegistry& kernels);
void AddMatrixKernels(KernelRegistry& kernels);
void AddEinsumKernel(KernelRegistry& kernels);
void AddQuantizeKernels(KernelRegistry& kernels);
void AddLossKernels(KernelRegistry& kernels);
void AddRandomKernels(KernelRegistry& kernels);
void AddSignalKernels(KernelRegistry& kernels);
void AddTfIdfKernel(KernelRegistry& kernels);

}  // namespace tenon::math
