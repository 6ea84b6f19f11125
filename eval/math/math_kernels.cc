#include "eval/math/math_kernels.h"

namespace tenon {

void AddMathKernels(KernelRegistry& /*kernels*/) {}

}  // namespace tenon
