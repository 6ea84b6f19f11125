#pragma once

#include "eval/kernel.h"

namespace tenon {

void AddControlKernels(KernelRegistry& kernels);

}  // namespace tenon
