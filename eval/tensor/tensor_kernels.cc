#include "eval/tensor/tensor_kernels.h"

namespace tenon {

void AddTensorKernels(KernelRegistry& /*kernels*/) {}

}  // namespace tenon
