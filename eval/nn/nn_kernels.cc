#include "eval/nn/nn_kernels.h"

namespace tenon {

void AddNnKernels(KernelRegistry& /*kernels*/) {}

}  // namespace tenon
