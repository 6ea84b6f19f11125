#pragma once

namespace tenon {

class Registry;

// ONNX, Paddle and Caffe. What is nothing else is taken for ONNX.
void AddImporters(Registry& registry);

}  // namespace tenon
