#include "eval/tensor/tensor_kernels.h"

#include "eval/tensor/families.h"

namespace tenon {

void AddTensorKernels(KernelRegistry& kernels) {
  AddReshapingKernels(kernels);
  AddRearrangingKernels(kernels);
  AddSlicingKernels(kernels);
  AddIndexingKernels(kernels);
  AddSelectingKernels(kernels);
  AddGeneratingKernels(kernels);
}

}  // namespace tenon
