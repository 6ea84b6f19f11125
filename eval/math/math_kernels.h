#pragma once

#include "eval/kernel.h"

namespace tenon {

void AddMathKernels(KernelRegistry& kernels);

}  // namespace tenon
