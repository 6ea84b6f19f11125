#pragma once

#include <string_view>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// Decompositions that avoid what the standard operator `op` has gained in later opsets, for a node
// that Downgrade refuses. The best comes first. Each throws Unimplemented if it does not apply.
std::vector<OpDef::Decomposition> Respellings(std::string_view op);

}  // namespace tenon::onnx_format
