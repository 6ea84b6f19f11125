#pragma once

#include <span>
#include <vector>

#include "eval/datum.h"
#include "ir/graph.h"

namespace tenon {

// `inputs`, with defaults in place of those left out. Throws an error that names the input if one
// is unset, or does not have the type that the passes were told it has.
std::vector<Datum> CheckedInputs(const Graph& graph, std::span<const Datum> inputs);

}  // namespace tenon
