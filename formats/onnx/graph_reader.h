// Builds IR graphs from parsed ones.
#pragma once

#include "formats/onnx/operators.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/tensor_reader.h"
#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// What a Constant node with these attributes holds.
Tensor ConstantValue(const Attributes& attributes, const TensorReader& tensors);

// Fills the empty main graph of `model`, whose registry came from DefineOperators.
void ReadMainGraph(const ModelProto& proto, const TensorReader& tensors, Model& model);

// Builds `function`'s body on `inputs`, with the attributes of `call`, and returns its results.
Values InlineFunction(GraphBuilder& builder, const Function& function, const Node& call,
                      const Values& inputs);

// In the role of a graph from an attribute that lists several, this comes between the attribute's
// name and the graph's index.
inline constexpr char kListedRoleMark = '#';

}  // namespace tenon::onnx_format
