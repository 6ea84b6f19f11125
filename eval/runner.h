#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "eval/datum.h"
#include "ir/model.h"

namespace tenon {

using NamedTensors = std::map<std::string, Tensor>;

// Sees each tensor that a main graph's node makes, in row-major order. The bytes may be reused
// once the call returns.
using ValueObserver = std::function<void(const Value&, const Tensor&)>;

// Runs a model as it stands, with no passes, and returns its outputs in order. It lets the layers
// below the backends run real models quickly. The observer may be empty.
using ModelRunner =
    std::function<std::vector<Datum>(const Model&, const NamedTensors&, const ValueObserver&)>;

}  // namespace tenon
