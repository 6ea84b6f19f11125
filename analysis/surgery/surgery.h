#pragma once

#include "ir/model.h"
#include "pass_builder/job_settings.h"
#include "support/logger.h"

namespace tenon {

// Cuts the graph, then sets sizes, constants, element types and names, in that order. Errors name
// the tensor or the node at fault, and leave the model unusable. What is asked of an input that the
// cut removes is passed over with a warning.
void ApplySurgery(Model& model, const Surgery& asked, const Logger& logger);

// The sizes that a Surgery gives for `input`.
Dims ParseShape(const std::string& input, const std::vector<std::string>& sizes);

}  // namespace tenon
