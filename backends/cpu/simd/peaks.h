// Loops that do nothing but find the processor's limits. Their results only keep them alive.
#pragma once

#include <cstdint>

namespace tenon::cpu {

// Does at least `operations`, a multiply-add being two, in registers.
float MultiplyAndAdd(int64_t operations);

// `count` is a multiple of 64.
float ReadAll(const float* values, int64_t count);

}  // namespace tenon::cpu
