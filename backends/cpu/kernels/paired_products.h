// Products whose factors are pairs of bfloat16.
#pragma once

#include "runtime/backend.h"

namespace tenon::cpu {

// For a node of the form activation(f(x, w) + bias + residual): all is bfloat16, and the weights
// and the bias are constant.
bool TakesBFloat16Pairs(const Node& node);

// Of such a tenon.FullyConnected.
Kernel BFloat16FullyConnected(const KernelRequest& request);

}  // namespace tenon::cpu
