// What `tenon info` says of a model as read: its interface, operators, weights and cost.
#pragma once

#include <string>

#include "api/config.h"

namespace tenon {

struct ModelSummary {
  std::string text;
  std::string json;
};

// Without `all_ports`, the text names only the first few inputs and outputs.
ModelSummary Summarize(const Config& config, bool all_ports);

}  // namespace tenon
