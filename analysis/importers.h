#pragma once

namespace tenon {

class Model;
class Registry;
struct Job;

// For an importer: lets a program be built again, if sizes of one name turn out to differ.
void KeepForOtherSizes(const Model& model, Job& job);

// ONNX, Paddle and Caffe. What is nothing else is taken for ONNX.
void AddImporters(Registry& registry);

}  // namespace tenon
