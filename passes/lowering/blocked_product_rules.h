// Rules that keep block-quantised weights in their few bits, as the operands of a
// tenon.BlockedMatMul. A product with one row takes as long as reading its weights does, so 4 bits
// are several times as fast as float32.
#pragma once

#include <functional>

#include "rewrite/rule.h"
#include "rewrite/target.h"

namespace tenon {

using TargetTest = std::function<bool(const Target&)>;

// They serve one run of a pass, and do nothing for a target without a kernel for that operator.
Rules BlockedProductRules(const TargetTest& has_kernel);

}  // namespace tenon
