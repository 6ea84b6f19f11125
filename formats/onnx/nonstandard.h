// Forms of standard operators that the standard does not allow, and that ONNX Runtime runs.
#pragma once

#include "formats/onnx/upgrade.h"

namespace tenon::onnx_format {

// Gives `draft`, which has the newest opset's form, the standard spelling of what ONNX Runtime
// does with it. Adds a Reshape where a computed operand needs one.
void Standardize(Draft& draft, GraphBuilder& builder);

}  // namespace tenon::onnx_format
