#pragma once

namespace tenon {

class Registry;

// "onnx", whose result is a smaller standard model, and "reference", which runs the model as it was
// read on the evaluator, and so is the oracle.
void AddOnnxTargets(Registry& registry);

}  // namespace tenon
