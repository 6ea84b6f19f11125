#include "eval/control/control_kernels.h"

namespace tenon {

void AddControlKernels(KernelRegistry& /*kernels*/) {}

}  // namespace tenon
