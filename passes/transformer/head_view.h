// Looks through the nodes that only move elements, to find where an attention's heads really lie.
#pragma once

#include <optional>

#include "ops/transformer/attention.h"

namespace tenon::transformer {

// Whether the node's results are made by moving or repeating elements of its first operand.
bool MovesElements(const Node& node);

// If `node` multiplies or divides by one constant number, what it does that to; else null.
// `scale` takes on the factor, unless it would no longer be a normal float: that gives null too.
Value* PeelScale(const Node& node, double& scale);

struct HeadSource {
  Value* value;
  HeadLayout layout;
  // What was met on the way, for the attention's own scale to take on.
  double scale;
};

// The farthest value from which this operand's heads can be read in place, other than the operand
// itself. `scale` starts as the attention's.
std::optional<HeadSource> TraceHeads(const Node& attention, size_t operand);

}  // namespace tenon::transformer
