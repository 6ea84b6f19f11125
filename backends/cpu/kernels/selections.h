// Operators whose results' sizes depend on data.
#pragma once

#include "runtime/self_sizing_backend.h"

namespace tenon::cpu {

// Empty for any operator but NonZero and NonMaxSuppression.
SelfSizingKernel MakeSelection(const Node& node, int threads);

}  // namespace tenon::cpu
