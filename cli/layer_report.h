// What became of each layer under --precision.
#pragma once

#include <string>

#include "cli/output.h"

namespace tenon::cli {

// A count, and the layers that stayed or were measured. Empty if no pass lowered precision.
std::string LayersText(const Report& report);

// Adds "layers" and "output_errors", if there are any.
void AddLayersJson(const Report& report, Json& json);

// The header, then a row for each layer of the pass.
Rows LayerRows(const PassRecord& pass);

}  // namespace tenon::cli
