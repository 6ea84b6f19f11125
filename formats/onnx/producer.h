#pragma once

#include <string>

#include "ir/model.h"

namespace tenon {

// The tool that wrote the model's ONNX file, as in "pytorch 2.4.0". Empty if the file does not say.
std::string ProducerOf(const Model& model);

}  // namespace tenon
