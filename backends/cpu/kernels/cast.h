#pragma once

#include <optional>

#include "backends/cpu/kernels/loop_nest.h"

namespace tenon::cpu {

// Converts `count` contiguous elements. Empty unless the two types have a routine of their own.
std::optional<LoopNest> Conversion(int64_t count, DType from, DType to);

}  // namespace tenon::cpu
