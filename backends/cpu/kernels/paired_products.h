// Products whose factors are pairs of 16-bit numbers: bfloat16, and 8-bit levels less their zero
// points.
#pragma once

#include "runtime/backend.h"

namespace tenon::cpu {

// For a node of the form activation(f(x, w) + bias + residual): all is bfloat16, and the weights
// and the bias are constant.
bool TakesBFloat16Pairs(const Node& node);

// Of such a tenon.FullyConnected.
Kernel BFloat16FullyConnected(const KernelRequest& request);

}  // namespace tenon::cpu
