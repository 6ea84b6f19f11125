#pragma once

#include "ir/model.h"
#include "pass_builder/job_settings.h"
#include "support/logger.h"

namespace tenon {

// Cuts the graph, then sets sizes, constants, element types and names, in that order. Errors name
// the tensor or the node at fault, and leave the model unusable.
void ApplySurgery(Model& model, const Surgery& request, const Logger& logger);

// The sizes that a Surgery gives for `input`.
Dims ParseShape(const std::string& input, const std::vector<std::string>& sizes);

}  // namespace tenon
