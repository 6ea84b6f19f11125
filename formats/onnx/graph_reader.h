// Builds IR graphs from parsed ones.
#pragma once

#include <memory>

#include "formats/onnx/operators.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/tensor_reader.h"
#include "ops/graph_builder.h"

namespace tenon::onnx_format {

// The model that `proto` describes, over a registry that came from DefineOperators.
std::unique_ptr<Model> ReadModel(const ModelProto& proto, const TensorReader& tensors,
                                 std::shared_ptr<const OpRegistry> ops);

// Builds `function`'s body on `inputs`, with the attributes of `call`, and returns its results.
Values InlineFunction(GraphBuilder& builder, const Function& function, const Node& call,
                      const Values& inputs);

// In the role of a graph from an attribute that lists several, this comes between the attribute's
// name and the graph's index.
inline constexpr char kListedRoleMark = '#';

}  // namespace tenon::onnx_format
