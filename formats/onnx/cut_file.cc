#include "formats/onnx/cut_file.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <set>

#include "formats/onnx/codec.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/standard.h"
#include "formats/onnx/wire.h"

namespace tenon {
namespace onnx_format {
namespace {

using Inputs = std::map<std::string, DType>;

class Cutter {
 public:
  Cutter(const GraphProto& graph, const Inputs& inputs, const std::vector<std::string>& outputs)
      : graph_(graph), inputs_(inputs), outputs_(outputs) {
    for (const ValueInfoProto& input : graph.inputs) old_inputs_.insert(input.name);
    for (const std::string& name : outputs) Need(name);
    for (const NodeProto& node : llvm::reverse(graph.nodes)) {
      if (std::ranges::none_of(node.outputs, [&](auto name) { return needed_.contains(name); }))
        continue;
      for (const std::string_view name : node.inputs) Need(name);
      for (const AttributeProto& attribute : node.attributes) {
        for (const GraphProto& body : attribute.graphs) {
          for (const std::string_view name : body.captures) Need(name);
        }
      }
    }
  }

  void AddContents(std::string_view encoded_graph, Message& graph) const {
    for (const Field& field : Fields(encoded_graph)) {
      switch (field.number) {
        case onnx::GraphProto::kNodeFieldNumber:
          AddNode(field.Bytes(), graph);
          break;
        case onnx::GraphProto::kInitializerFieldNumber:
          if (needed_.contains(ParseTensor(field.Bytes()).name) ||
              old_inputs_.contains(ParseTensor(field.Bytes()).name)) {
            graph.Append(field.encoded);
          }
          break;
        case onnx::GraphProto::kNameFieldNumber:
        case onnx::GraphProto::kSparseInitializerFieldNumber:
          graph.Append(field.encoded);
          break;
        default:
          break;
      }
    }
  }

  void AddInterface(Message& graph) const {
    const auto declare = [&](int field, std::string_view name, std::string_view type) {
      Message info;
      info.Bytes(onnx::ValueInfoProto::kNameFieldNumber, name);
      if (!type.empty()) info.Bytes(onnx::ValueInfoProto::kTypeFieldNumber, type);
      graph.Nested(field, info);
    };
    std::set<std::string_view> initialized;
    for (const TensorProto& tensor : graph_.initializers) initialized.insert(tensor.name);
    for (const ValueInfoProto& input : graph_.inputs) {
      const auto asked = inputs_.find(std::string(input.name));
      if (asked == inputs_.end() ? initialized.contains(input.name)
                                 : asked->second == DType::kUnknown) {
        declare(onnx::GraphProto::kInputFieldNumber, input.name, input.type);
      }
    }
    for (const auto& [name, dtype] : inputs_) {
      if (dtype != DType::kUnknown)
        declare(onnx::GraphProto::kInputFieldNumber, name, EncodeType(Type::OfTensor(dtype, {})));
    }
    for (const std::string& name : outputs_)
      declare(onnx::GraphProto::kOutputFieldNumber, name, {});
  }

 private:
  void Need(std::string_view name) {
    if (!name.empty() && !inputs_.contains(std::string(name))) needed_.insert(name);
  }

  // A node of which only some results are cut off makes those under other names.
  void AddNode(std::string_view encoded, Message& graph) const {
    Message node;
    bool is_needed = false;
    for (const Field& field : Fields(encoded)) {
      const bool is_result = field.number == onnx::NodeProto::kOutputFieldNumber;
      is_needed |= is_result && needed_.contains(field.Bytes());
      if (is_result && inputs_.contains(std::string(field.Bytes()))) {
        node.Bytes(onnx::NodeProto::kOutputFieldNumber, std::string(field.Bytes()) + " (cut off)");
      } else {
        node.Append(field.encoded);
      }
    }
    if (is_needed) graph.Nested(onnx::GraphProto::kNodeFieldNumber, node);
  }

  const GraphProto& graph_;
  const Inputs& inputs_;
  const std::vector<std::string>& outputs_;
  std::set<std::string_view> old_inputs_;
  std::set<std::string_view> needed_;
};

std::string Cut(std::string_view encoded, const Inputs& inputs,
                const std::vector<std::string>& outputs) {
  const ModelProto parsed = ParseModel(encoded);
  const Cutter cutter(parsed.graph, inputs, outputs);
  Message model, graph;
  for (const Field& field : Fields(encoded)) {
    if (field.number == onnx::ModelProto::kGraphFieldNumber) {
      cutter.AddContents(field.Bytes(), graph);
    } else {
      model.Append(field.encoded);
    }
  }
  cutter.AddInterface(graph);
  return model.Nested(onnx::ModelProto::kGraphFieldNumber, graph).ToString();
}

}  // namespace
}  // namespace onnx_format

std::string EncodeOnnxText(std::string_view text) { return onnx_format::ParseModelText(text); }

std::string CutOnnxBytes(std::string_view model, const std::map<std::string, DType>& inputs,
                         const std::vector<std::string>& outputs) {
  return onnx_format::Cut(model, inputs, outputs);
}

}  // namespace tenon
