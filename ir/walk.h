// Queries that reach into nested graphs. They recurse on nesting only, never on a graph's length.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ir/graph.h"

namespace tenon {

// Every node at any depth, in order. A node comes after the nodes of its nested graphs.
std::vector<Node*> AllNodes(const Graph& graph);

size_t CountNodes(const Graph& graph);

// Whether `holds` for a node that lies directly in one of `node`'s nested graphs.
bool AnyNested(const Node& node, const std::function<bool(const Node&)>& holds);
// Whether `holds` for the node, or for one nested in it at any depth.
bool AnyWithin(const Node& node, const std::function<bool(const Node&)>& holds);

// The values that `node`'s nested graphs read from outside it, constants aside, once each.
Values Captures(const Node& node);

// `node`, or the node around it that lies directly in `graph`; null if there is neither.
Node* AncestorIn(const Graph& graph, Node& node);

// The node before which what is made from `value` goes, for every reader to see it. The value is no
// constant.
Node& JustAfter(const Value& value);

// Whether a node placed just before `node` could read `value`.
bool IsAvailableAt(const Value& value, Node& node);

}  // namespace tenon
