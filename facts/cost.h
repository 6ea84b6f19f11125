// What a node costs, as expressions over the model's symbols. Each is unknown where a size is.
#pragma once

#include "ir/graph.h"

namespace tenon {

// A multiply-add is two operations, any other step on one element (exp, max) is one, and moving
// data is none. An operator with a decomposition costs what that does, so fusing changes no count.
// Nested graphs are not included. Unknown for an opaque operator.
Dim Flops(const Node& node);

// The operands that it reads and the results that it writes. What stays inside a fused operator is
// not counted, and a reshape moves nothing.
Dim BytesMoved(const Node& node);

// Unknown unless it is a tensor of a fixed-width type.
Dim ByteSize(const Type& type);

}  // namespace tenon
