// Runs of rearranging nodes, and the rule that shortens them.
#pragma once

#include <string>

#include "passes/movement/rearrangement.h"

namespace tenon::movement {

// A longer run has parts that no plan covers, so looking further back would only cost time.
inline constexpr size_t kMaxChainLength = 6;

// The rearranging node of `graph` that produces `value`, or null.
Node* RearrangerOf(const Value& value, const Graph& graph);

// Rewrites the run of rearranging nodes that ends at a node of `last`, if that leaves fewer nodes,
// or fewer transposes, or frees an inner node that others read too.
Rule ShortenChain(std::string name, OpNames last);

}  // namespace tenon::movement
