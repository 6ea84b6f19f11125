#pragma once

#include "eval/kernel.h"

namespace tenon {

void AddTensorKernels(KernelRegistry& kernels);

}  // namespace tenon
