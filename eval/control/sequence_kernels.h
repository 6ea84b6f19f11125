#pragma once

#include "eval/kernel.h"

namespace tenon {

// Sequences and optionals.
void AddSequenceKernels(KernelRegistry& kernels);

}  // namespace tenon
