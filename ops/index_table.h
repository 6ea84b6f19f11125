#pragma once

#include <cstdint>
#include <functional>

#include "ir/tensor.h"

namespace tenon {

// `at(0)`, ..., `at(count - 1)`, for a decomposition to make a constant of. A declared size costs a
// file nothing, so past 2^20 entries this throws Unimplemented, as a decomposition does to refuse.
Ints IndexTable(int64_t count, const std::function<int64_t(int64_t)>& at);

}  // namespace tenon
