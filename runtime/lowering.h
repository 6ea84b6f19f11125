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

// The first backend that supports the node; null if there is none.
const Backend* BackendFor(const Node& node, Backends backends);

// Decomposes the nodes that the first backend refuses, or has them computed in float32; then makes
// every layout annotation the one that the node's kernel will use.
void Lower(Model& model, Backends backends, const Evaluator& evaluator);

}  // namespace tenon
