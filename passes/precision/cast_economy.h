#pragma once

#include <llvm/ADT/DenseSet.h>

#include <span>

#include "ir/graph.h"

namespace tenon::precision {

using NodeSet = llvm::DenseSet<const Node*>;

// Whether 16 bits pay at the node itself: it is a product, or reads large weights.
bool Gains(const Node& node);

// The members of `safe` that are worth computing in 16 bits: products and readers of large weights,
// and the cheap nodes attached to them unless fewer Casts are needed without. `nodes` are all of
// the model's, in order.
NodeSet WorthTheirCasts(std::span<Node* const> nodes, NodeSet safe);

}  // namespace tenon::precision
