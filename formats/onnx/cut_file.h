// Gives an ONNX file another interface without importing it: its nodes and weights stay as they
// were encoded, so that another runtime sees what the author wrote.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dtype.h"

namespace tenon {

// The encoded model that an `.onnxtxt` file spells.
std::string EncodeOnnxText(std::string_view text);

// The encoded model that computes `outputs` from `inputs`, which may be any tensors of the main
// graph. It declares no shapes. An input whose type is kUnknown keeps the declaration that it has.
std::string CutOnnxBytes(std::string_view model, const std::map<std::string, DType>& inputs,
                         const std::vector<std::string>& outputs);

}  // namespace tenon
