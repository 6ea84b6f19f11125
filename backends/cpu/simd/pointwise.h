#pragma once

#include <string_view>

#include "backends/cpu/simd/plane.h"

namespace tenon::cpu {

// The vector routine for a float32 operator, by its id; null if there is none. The result's column
// step must be 1. `alpha` and `beta` are the attributes of those names, or Clip's bounds.
// Beside the standard's there are "GeluTanh", "Square", "Cube", "MulAdd", "RoundToFloat16" and
// "Clamp"(x, low, high).
PlaneRoutine FloatRoutine(std::string_view op);

// Copies 4-byte elements. Fast where the result is contiguous along columns, and the operand along
// rows; it requires both.
PlaneRoutine TransposeRoutine();

// Cast between float32 and float16, either way. Both column steps must be 1.
PlaneRoutine WidenFloat16Routine();
PlaneRoutine NarrowToFloat16Routine();

}  // namespace tenon::cpu
