// The operators that normalise the rows of a sum. Each takes `scale`, an optional `bias`, then what
// the sum is made from; its optional second result is the sum.
#pragma once

#include <cstddef>

namespace tenon {

inline constexpr size_t kNormScale = 0, kNormBias = 1, kFirstSummand = 2;

}  // namespace tenon
