#pragma once

#include "backends/engine/engine.h"

namespace tenon {

// OpenVINO's own library if that loads, and otherwise its provider for ONNX Runtime. Its options
// are OpenVINO's properties, and `device_type`.
std::shared_ptr<const Engine> MakeOpenVinoEngine();

}  // namespace tenon
