// Constants that lose nothing in 16 bits, as those of a checkpoint in float16 or bfloat16 do.
#pragma once

#include "backends/cpu/simd/plane.h"
#include "ir/tensor.h"

namespace tenon::cpu {

FloatFormat FormatOf(DType dtype);

// bfloat16 or float16 if that holds every element of a float32 tensor, and else float32.
DType NarrowestExactType(const Tensor& tensor);
// A float32 tensor in that 16-bit type.
Tensor Narrowed(const Tensor& tensor, DType dtype);

}  // namespace tenon::cpu
