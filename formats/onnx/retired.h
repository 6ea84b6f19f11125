// Experimental operators that the standard has dropped or defined anew, and that old models still
// hold. ONNX Runtime runs them in the opsets before they went.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/op_def.h"

namespace tenon::onnx_format {

// They are held over as this version of their name: "ImageScaler@1".
inline constexpr int64_t kRetiredVersion = 1;

// Whether `op`, in a model of `opset`, is one of them.
bool IsRetired(std::string_view op, int64_t opset);

// Fills in the definition of one: with a decomposition if ONNX Runtime runs it, else opaque.
OpDef& DefineRetired(OpDef& def);

}  // namespace tenon::onnx_format
