// Tensors by name, as users hold them, to and from lists in a graph's own order.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "eval/runner.h"

namespace tenon {

std::vector<std::string> NamesOf(const std::vector<Port>& ports);
std::map<std::string, Ints> ShapesOf(const NamedTensors& tensors);

// Throws NotFound, with the nearest name. `what` is "input" or "output".
size_t PortIndex(const std::vector<Port>& ports, const std::string& name, const char* what);

// One entry per input of `graph`, None where there is no feed. Throws NotFound for a feed that
// names no input.
std::vector<Datum> OrderInputs(const Graph& graph, const NamedTensors& feeds);

// A sequence `s` becomes "s.0", "s.1" and so on. An absent optional is left out.
NamedTensors NameOutputs(const Graph& graph, std::vector<Datum> outputs);

}  // namespace tenon
