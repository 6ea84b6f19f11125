// What is still required of a graph, whatever passes have run, before its nodes can be launched.
#pragma once

#include <memory>
#include <span>

#include "ir/model.h"
#include "runtime/backend.h"

namespace tenon {

using Backends = std::span<const std::shared_ptr<const Backend>>;

class Evaluator;

// Whether the runtime itself deals with the node, with no kernel: shape queries and reshapes.
bool NeedsNoKernel(const Node& node);

// Or else works it out while binding sizes, as it does arithmetic on shapes.
bool CostsNoLaunch(const Node& node);

// Whether `backend` supports the node, or else every piece of its decomposition.
Verdict RunsOn(const Node& node, const Backend& backend);

// A node with nested graphs needs only its own kernel: their nodes are judged one by one.
Verdict CanEvaluate(const Node& node, const Evaluator& evaluator);

// The first backend that supports the node; null if there is none. Of several, the first is passed
// over for a node that is placed on the host.
const Backend* BackendFor(const Node& node, Backends backends);

// Offers each node to the backends in turn: as it is, in float32, or in pieces. Then makes every
// layout annotation the one that the node's kernel will use.
void Lower(Model& model, Backends backends, const Evaluator& evaluator);

}  // namespace tenon
