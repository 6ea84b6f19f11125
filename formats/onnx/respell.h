#pragma once

#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// A decomposition that avoids what a standard operator has gained in later opsets, for a node that
// Downgrade refuses. Throws Unimplemented if there is none.
Values Respell(GraphBuilder& builder, const Node& node);

}  // namespace tenon::onnx_format
