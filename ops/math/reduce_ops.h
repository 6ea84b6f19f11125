#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tenon::math {

// For each axis of its operand, whether a Reduce* node reduces it. `axes` is the node's second
// operand, empty if that is left out. Throws InvalidArgument for an axis out of range.
std::vector<bool> ReducedAxes(const Node& node, const Ints& axes, int64_t rank);

}  // namespace tenon::math
