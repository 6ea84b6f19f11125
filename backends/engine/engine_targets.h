#pragma once

namespace tenon {

class Registry;

// The targets "onnxruntime" and "openvino", the subgraph passes, and the delegates that call
// engines. It must follow the target "onnx", whose list that of ONNX Runtime starts with.
void AddEngineTargets(Registry& registry);

}  // namespace tenon
