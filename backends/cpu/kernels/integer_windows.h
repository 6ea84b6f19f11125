#pragma once

#include "backends/cpu/kernels/conv.h"

namespace tenon::cpu {

// Of a ConvInteger or a tenon.QuantizedConv with one channel per group.
Kernel IntegerDepthwiseConv(const Convolution& conv);
// Of uint8.
Kernel IntegerMaxPool(const KernelRequest& request);

}  // namespace tenon::cpu
