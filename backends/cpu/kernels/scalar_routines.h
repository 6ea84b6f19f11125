// Pointwise routines for masks, indices and the rarer float functions: plain loops, which the
// compiler vectorises where it can.
#pragma once

#include <string_view>

#include "backends/cpu/simd/plane.h"
#include "ir/dtype.h"

namespace tenon::cpu {

// For operator `op` on operands of `dtype` (for Where, those after the condition); null if there is
// none. Mod is the one with the divisor's sign.
PlaneRoutine ScalarRoutine(std::string_view op, DType dtype);

}  // namespace tenon::cpu
