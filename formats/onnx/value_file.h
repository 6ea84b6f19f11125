#pragma once

#include <string>

#include "eval/datum.h"
#include "ir/type.h"

namespace tenon {

// Reads a `.pb` file of ONNX's test data layout: a tensor, sequence or optional, as `type` says.
Datum ReadOnnxValue(const std::string& path, const Type& type);

}  // namespace tenon
