// The parts of AddTensorKernels, one per source file.
#pragma once

#include "eval/kernel.h"

namespace tenon {

void AddReshapingKernels(KernelRegistry& kernels);
void AddRearrangingKernels(KernelRegistry& kernels);
void AddSlicingKernels(KernelRegistry& kernels);
void AddIndexingKernels(KernelRegistry& kernels);
void AddSelectingKernels(KernelRegistry& kernels);
void AddGeneratingKernels(KernelRegistry& kernels);

}  // namespace tenon
