#pragma once

#include "runtime/backend.h"

namespace tenon::cpu {

// Of operands x, scale and bias, where x has its channels last: each of `groups` groups of channels
// is normalised over a whole image.
Kernel NormalizeChannelsLast(const KernelRequest& request, int64_t groups);

}  // namespace tenon::cpu
