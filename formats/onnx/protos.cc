#include "formats/onnx/protos.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "formats/onnx/wire.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

constexpr int kMaxNesting = 128;

void ParseGraph(std::string_view bytes, int depth, GraphProto& graph);

std::string_view Domain(std::string_view name) { return name == "ai.onnx" ? "" : name; }

void ParseOpset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::OperatorSetIdProto::kDomainFieldNumber)
      domain = Domain(field.Bytes());
    if (field.number == onnx::OperatorSetIdProto::kVersionFieldNumber) version = field.Int();
  }
  // Of several imports of one domain, ONNX Runtime and the checker take the last.
  opsets[std::string(domain)] = version;
}

AttributeProto ParseAttribute(std::string_view bytes, int depth) {
  using Kind = AttributeProto::Kind;
  AttributeProto attribute;
  attribute.encoded = bytes;
  // IR version 1 has no kinds; each is one less than the number of the field that holds it.
  Kind implied = Kind::kOther;
  for (const Field& field : Fields(bytes)) {
    if (field.number >= onnx::AttributeProto::kFFieldNumber &&
        field.number <= onnx::AttributeProto::kGraphsFieldNumber) {
      implied = static_cast<Kind>(field.number - 1);
    }
    switch (field.number) {
      case onnx::AttributeProto::kNameFieldNumber:
        attribute.name = field.Bytes();
        break;
      case onnx::AttributeProto::kRefAttrNameFieldNumber:
        attribute.reference = field.Bytes();
        break;
      case onnx::AttributeProto::kTypeFieldNumber:
        attribute.kind = static_cast<Kind>(
            std::clamp<int64_t>(field.Int(), 0, static_cast<int64_t>(Kind::kOther)));
        break;
      case onnx::AttributeProto::kGFieldNumber:
      case onnx::AttributeProto::kGraphsFieldNumber:
        ParseGraph(field.Bytes(), depth + 1, attribute.graphs.emplace_back());
        break;
      default:
        break;
    }
  }
  if (attribute.name.empty()) throw InvalidArgument("an attribute has no name");
  if (attribute.kind == Kind::kUndefined) attribute.kind = implied;
  return attribute;
}

NodeProto ParseNode(std::string_view bytes, int depth) {
  NodeProto node;
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case onnx::NodeProto::kInputFieldNumber:
        node.inputs.push_back(field.Bytes());
        break;
      case onnx::NodeProto::kOutputFieldNumber:
        node.outputs.push_back(field.Bytes());
        break;
      case onnx::NodeProto::kNameFieldNumber:
        node.name = field.Bytes();
        break;
      case onnx::NodeProto::kOpTypeFieldNumber:
        node.op_type = field.Bytes();
        break;
      case onnx::NodeProto::kDomainFieldNumber:
        node.domain = Domain(field.Bytes());
        break;
      case onnx::NodeProto::kOverloadFieldNumber:
        node.overload = field.Bytes();
        break;
      case onnx::NodeProto::kAttributeFieldNumber:
        node.attributes.push_back(ParseAttribute(field.Bytes(), depth));
        break;
      default:
        node.rest += field.encoded;
    }
  }
  if (node.op_type.empty()) throw InvalidArgument("node '{}' names no operator", node.name);
  return node;
}

// Leaves one constant of each name, and one input for it. As in ONNX Runtime the last counts, where
// Constant nodes come after the dense initializers and before the sparse ones.
void DropRepeatedConstants(GraphProto& graph) {
  llvm::DenseMap<llvm::StringRef, size_t> counts;
  const auto each_constant = [&](const auto& drop) {
    const auto initializers = [&](bool sparse) {
      std::erase_if(graph.initializers, [&](const TensorProto& tensor) {
        return tensor.sparse == sparse && drop(tensor.name);
      });
    };
    initializers(/*sparse=*/false);
    std::erase_if(graph.nodes,
                  [&](const NodeProto& node) { return IsConstant(node) && drop(node.outputs[0]); });
    initializers(/*sparse=*/true);
  };
  each_constant([&](std::string_view name) { return ++counts[name] == 0; });
  each_constant([&](std::string_view name) { return --counts[name] > 0; });
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) {
    const auto listings = counts.find(input.name);
    return listings != counts.end() && ++listings->second > 1;
  });
}

// Finds who reads whom: fills in `captures`, `read_outputs` and `is_read`, and sorts the nodes.
class Linker {
 public:
  explicit Linker(GraphProto& graph) : graph_(graph) {}

  void Run() {
    DropRepeatedConstants(graph_);
    DefineNames();
    bool sorted = true;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      first_edge_.push_back(edges_.size());
      const auto read = [&](std::string_view name) {
        const size_t producer = Read(name);
        if (producer == kNoNode) return;
        edges_.push_back(producer);
        sorted = sorted && producer < index;
      };
      for (const std::string_view name : graph_.nodes[index].inputs) read(name);
      for (const AttributeProto& attribute : graph_.nodes[index].attributes) {
        for (const GraphProto& body : attribute.graphs) {
          for (const std::string_view name : body.captures) read(name);
        }
      }
    }
    first_edge_.push_back(edges_.size());
    for (const ValueInfoProto& output : graph_.outputs) Read(output.name);
    if (!sorted) Sort();
  }

 private:
  static constexpr size_t kNoNode = std::numeric_limits<size_t>::max();
  struct Definition {
    size_t node = kNoNode;
    size_t output = 0;
    TensorProto* initializer = nullptr;
  };

  void Define(std::string_view name, Definition definition) {
    if (!definitions_.try_emplace(name, definition).second) {
      throw InvalidArgument("'{}' is defined more than once", name);
    }
  }

  void DefineNames() {
    definitions_.reserve(graph_.nodes.size() + graph_.initializers.size());
    for (TensorProto& tensor : graph_.initializers) Define(tensor.name, {.initializer = &tensor});
    llvm::DenseSet<llvm::StringRef> inputs;
    for (const ValueInfoProto& input : graph_.inputs) {
      if (!inputs.insert(input.name).second) {
        throw InvalidArgument("input '{}' is defined more than once", input.name);
      }
      definitions_.try_emplace(input.name);
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Names& outputs = graph_.nodes[index].outputs;
      if (IsConstant(graph_.nodes[index]) && inputs.contains(outputs[0])) continue;
      for (size_t output = 0; output < outputs.size(); ++output) {
        if (!outputs[output].empty()) Define(outputs[output], {index, output});
      }
    }
  }

  // Returns the node of this graph that produces `name`, if there is one.
  size_t Read(std::string_view name) {
    if (name.empty()) return kNoNode;
    const auto [entry, captured] = definitions_.try_emplace(name);
    if (captured) graph_.captures.push_back(name);
    const Definition definition = entry->second;
    if (definition.initializer) definition.initializer->is_read = true;
    if (definition.node != kNoNode) {
      size_t& count = graph_.nodes[definition.node].read_outputs;
      count = std::max(count, definition.output + 1);
    }
    return definition.node;
  }

  // Depth first, so that a node moves only to come before one that reads it.
  void Sort() {
    enum class State : std::uint8_t { kNew, kOpen, kPlaced };
    std::vector<NodeProto>& nodes = graph_.nodes;
    std::vector<State> states(nodes.size(), State::kNew);
    std::vector<size_t> next_edge = first_edge_;
    std::vector<size_t> path;
    std::vector<NodeProto> sorted;
    sorted.reserve(nodes.size());
    const auto visit = [&](size_t node) {
      if (states[node] == State::kOpen) {
        throw InvalidArgument("the graph has a cycle: {} depends on its own result",
                              Describe(nodes[node]));
      }
      if (states[node] == State::kPlaced) return;
      states[node] = State::kOpen;
      path.push_back(node);
    };
    for (size_t root = 0; root < nodes.size(); ++root) {
      for (visit(root); !path.empty();) {
        const size_t node = path.back();
        if (next_edge[node] < first_edge_[node + 1]) {
          visit(edges_[next_edge[node]++]);
        } else {
          states[node] = State::kPlaced;
          sorted.push_back(std::move(nodes[node]));
          path.pop_back();
        }
      }
    }
    nodes = std::move(sorted);
  }

  GraphProto& graph_;
  llvm::DenseMap<llvm::StringRef, Definition> definitions_;
  // Node i reads the nodes edges_[first_edge_[i]] up to edges_[first_edge_[i + 1]].
  std::vector<size_t> edges_;
  std::vector<size_t> first_edge_;
};

void ParseGraph(std::string_view bytes, int depth, GraphProto& graph) {
  if (depth > kMaxNesting) throw ResourceExhausted("graphs nest more than {} deep", kMaxNesting);
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case onnx::GraphProto::kNodeFieldNumber:
        graph.nodes.push_back(ParseNode(field.Bytes(), depth));
        break;
      case onnx::GraphProto::kNameFieldNumber:
        graph.name = field.Bytes();
        break;
      case onnx::GraphProto::kInitializerFieldNumber:
        graph.initializers.push_back(ParseTensor(field.Bytes()));
        break;
      case onnx::GraphProto::kSparseInitializerFieldNumber:
        graph.initializers.push_back(ParseSparseTensor(field.Bytes()));
        break;
      case onnx::GraphProto::kInputFieldNumber:
        graph.inputs.push_back(ParseValueInfo(field.Bytes()));
        break;
      case onnx::GraphProto::kOutputFieldNumber:
        graph.outputs.push_back(ParseValueInfo(field.Bytes()));
        break;
      case onnx::GraphProto::kValueInfoFieldNumber:
        graph.value_infos.push_back(ParseValueInfo(field.Bytes()));
        break;
      default:
        graph.rest += field.encoded;
    }
  }
  // A message that occurs again adds to the first, so the main graph is linked by ParseModel.
  if (depth > 0) Linker(graph).Run();
}

void CollectNodes(const GraphProto& graph, std::vector<const NodeProto*>& nodes) {
  for (const NodeProto& node : graph.nodes) {
    nodes.push_back(&node);
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& body : attribute.graphs) CollectNodes(body, nodes);
    }
  }
}

}  // namespace

ModelProto ParseModel(std::string_view bytes) {
  ModelProto model;
  bool has_graph = false;
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case onnx::ModelProto::kIrVersionFieldNumber:
        model.ir_version = std::max<int64_t>(field.Int(), 1);
        break;
      case onnx::ModelProto::kOpsetImportFieldNumber:
        ParseOpset(field.Bytes(), model.opsets);
        break;
      case onnx::ModelProto::kGraphFieldNumber:
        ParseGraph(field.Bytes(), 0, model.graph);
        has_graph = true;
        break;
      case onnx::ModelProto::kFunctionsFieldNumber:
        model.functions.push_back(field.Bytes());
        break;
      default:
        model.rest += field.encoded;
    }
  }
  if (!has_graph) throw InvalidArgument("the data is cut short or not ONNX: it holds no graph");
  Linker(model.graph).Run();
  return model;
}

FunctionProto ParseFunction(std::string_view bytes) {
  FunctionProto function;
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case onnx::FunctionProto::kNameFieldNumber:
        function.name = field.Bytes();
        break;
      case onnx::FunctionProto::kDomainFieldNumber:
        function.domain = Domain(field.Bytes());
        break;
      case onnx::FunctionProto::kOverloadFieldNumber:
        function.overload = field.Bytes();
        break;
      case onnx::FunctionProto::kOpsetImportFieldNumber:
        ParseOpset(field.Bytes(), function.opsets);
        break;
      case onnx::FunctionProto::kAttributeProtoFieldNumber:
        function.defaults.push_back(ParseAttribute(field.Bytes()));
        break;
      case onnx::FunctionProto::kInputFieldNumber:
        function.body.inputs.emplace_back().name = field.Bytes();
        break;
      case onnx::FunctionProto::kOutputFieldNumber:
        function.body.outputs.emplace_back().name = field.Bytes();
        break;
      case onnx::FunctionProto::kNodeFieldNumber:
        function.body.nodes.push_back(ParseNode(field.Bytes(), 0));
        break;
      case onnx::FunctionProto::kValueInfoFieldNumber:
        function.body.value_infos.push_back(ParseValueInfo(field.Bytes()));
        break;
      default:
        break;
    }
  }
  Linker(function.body).Run();

  return function;
}

AttributeProto ParseAttribute(std::string_view bytes) { return ParseAttribute(bytes, 0); }

ValueInfoProto ParseValueInfo(std::string_view bytes) {
  ValueInfoProto info;
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::ValueInfoProto::kNameFieldNumber) {
      info.name = field.Bytes();
    } else if (field.number == onnx::ValueInfoProto::kTypeFieldNumber) {
      info.type = field.Bytes();
    } else {
      info.rest += field.encoded;
    }
  }
  return info;
}

TensorProto ParseTensor(std::string_view bytes) {
  TensorProto tensor;
  tensor.encoded = bytes;
  Message rest;
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::TensorProto::kNameFieldNumber) tensor.name = field.Bytes();
    if (field.number == onnx::TensorProto::kDataLocationFieldNumber)
      tensor.external = field.Int() != 0;
    if (field.number == onnx::TensorProto::kDocStringFieldNumber) {
      rest.Bytes(onnx::ValueInfoProto::kDocStringFieldNumber, field.Bytes());
    }
    if (field.number == onnx::TensorProto::kMetadataPropsFieldNumber)
      rest.Bytes(onnx::ValueInfoProto::kMetadataPropsFieldNumber, field.Bytes());
  }
  if (rest.size() > 0) tensor.rest = rest.ToString();
  return tensor;
}

TensorProto ParseSparseTensor(std::string_view bytes) {
  TensorProto tensor;
  for (const Field& field : Fields(bytes)) {
    if (field.number == onnx::SparseTensorProto::kValuesFieldNumber)
      tensor = ParseTensor(field.Bytes());
  }
  tensor.encoded = bytes;
  tensor.sparse = true;
  return tensor;
}

bool IsConstant(const NodeProto& node) {
  return node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1;
}

bool HasTrainingInfo(std::string_view rest) {
  for (const Field& field : Fields(rest)) {
    if (field.number == onnx::ModelProto::kTrainingInfoFieldNumber) return true;
  }
  return false;
}

bool HasExternalData(const NodeProto& node) {
  for (const AttributeProto& attribute : node.attributes) {
    for (const Field& field : Fields(attribute.encoded)) {
      if (field.number == onnx::AttributeProto::kTFieldNumber &&
          ParseTensor(field.Bytes()).external)
        return true;
    }
    for (const GraphProto& graph : attribute.graphs) {
      for (const TensorProto& tensor : graph.initializers) {
        if (tensor.external) return true;
      }
    }
  }
  return false;
}

std::vector<const NodeProto*> AllNodes(const GraphProto& graph) {
  std::vector<const NodeProto*> nodes;
  CollectNodes(graph, nodes);
  return nodes;
}

std::string Describe(const NodeProto& node) {
  const bool by_result = node.name.empty() && !node.outputs.empty();
  return Format("{} '{}'", node.op_type, by_result ? node.outputs.front() : node.name);
}

}  // namespace tenon::onnx_format
