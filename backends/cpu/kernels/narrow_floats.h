// Between float32 and the 16-bit floats.
#pragma once

#include "backends/cpu/simd/plane.h"
#include "ir/tensor.h"

namespace tenon::cpu {

FloatFormat FormatOf(DType dtype);

void WidenFloat16(const void* from, int64_t count, float* to);
void NarrowToFloat16(const float* from, int64_t count, void* to);

// bfloat16 or float16 if that holds every element of a float32 tensor, and else float32.
DType NarrowestExactType(const Tensor& tensor);
// A float32 tensor in that 16-bit type.
Tensor Narrowed(const Tensor& tensor, DType dtype);

}  // namespace tenon::cpu
