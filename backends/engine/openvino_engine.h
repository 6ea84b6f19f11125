#pragma once

#include "backends/engine/engine.h"

namespace tenon {

// OpenVINO's own library if that loads, and otherwise its provider for ONNX Runtime. Its options
// are OpenVINO's properties, and `device_type`.
std::shared_ptr<const Engine> MakeOpenVinoEngine();

// No for a node that OpenVINO cannot take, or is known to get wrong.
Verdict OpenVinoTakes(const Node& node);

}  // namespace tenon
