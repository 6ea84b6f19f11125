#pragma once

#include "eval/kernel.h"

namespace tenon {

void AddNnKernels(KernelRegistry& kernels);

}  // namespace tenon
