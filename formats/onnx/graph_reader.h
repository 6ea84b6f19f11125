// Builds IR graphs from parsed ones.
#pragma once

#include "formats/onnx/operators.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/tensor_reader.h"
#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// Fills the empty main graph of `model`, whose registry came from DefineOperators.
void ReadMainGraph(const ModelProto& proto, const TensorReader& tensors, Model& model);

// Builds `function`'s body on `inputs`, with the attributes of `call`, and returns its results.
Values InlineFunction(GraphBuilder& builder, const Function& function, const Node& call,
                      const Values& inputs);

// The role of the graph at `index` in an attribute that is a list of graphs: "branches#0".
std::string ListedRole(std::string_view attribute, size_t index);

}  // namespace tenon::onnx_format
