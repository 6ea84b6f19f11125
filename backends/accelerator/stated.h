// A legalising rewrite that is right only for some values says so in the graph, with a
// `tenon.Assume` node. The simulated device checks it; a written model lists it instead.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backends/accelerator/judge.h"
#include "ir/model.h"

namespace tenon::accelerator {

inline constexpr std::string_view kAssume = "tenon.Assume";

// Of such a node.
Assumption StatedBy(const Node& assume);

// How `elements` break the assumption, if they do. `where` holds those of its condition, if it has
// one. Infinities and NaNs break none.
std::optional<std::string> FindBreach(const Assumption& assumption, const Tensor& elements,
                                      const Tensor& where);

// By the node that reads the value.
using StatedAssumptions = std::unordered_map<const Node*, std::vector<Assumption>>;

// Removes those nodes from the model.
StatedAssumptions TakeStatedAssumptions(Model& model);

}  // namespace tenon::accelerator
