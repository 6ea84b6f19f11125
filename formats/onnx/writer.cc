#include "formats/onnx/writer.h"

#include <llvm/ADT/StringMap.h>

#include <llvm/Support/MathExtras.h>

#include <set>

#include "formats/onnx/codec.h"
#include "formats/onnx/graph_reader.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

using Claim = PlannedValue::Claim;

constexpr size_t kMinExternalBytes = 1024;
// So that a runtime can map a tensor where it lies.
constexpr size_t kPageBytes = 4096;
constexpr size_t kMinPageAlignedBytes = 16 * kPageBytes;
constexpr size_t kVectorBytes = 64;

// ONNX Runtime infers no type for the scores that its MultiHeadAttention can give, and loads no
// model that leaves them without one.
bool IsUntypedByOnnxRuntime(const PlannedNode& node, const Value& result) {
  return node.source && node.source->Is("com.microsoft.MultiHeadAttention") &&
         node.source->output(3) == &result;
}

class UniqueNames {
 public:
  explicit UniqueNames(size_t expected = 0) : next_suffix_(static_cast<unsigned>(expected)) {}

  bool Reserve(const std::string& name) { return next_suffix_.try_emplace(name, 1).second; }

  std::string Make(const std::string& hint) {
    if (Reserve(hint)) return hint;
    std::string name;
    do {
      name = Format("{}_{}", hint, next_suffix_[hint]++);
    } while (!Reserve(name));
    return name;
  }

 private:
  llvm::StringMap<size_t> next_suffix_;
};

// Each graph's values come before those of the graphs in it.
void CollectValues(const PlannedGraph& graph, PlannedValues& values) {
  values.insert(values.end(), graph.inputs.begin(), graph.inputs.end());
  values.insert(values.end(), graph.constants.begin(), graph.constants.end());
  for (const PlannedNode& node : graph.nodes) {
    for (PlannedValue* output : node.outputs) {
      if (output) values.push_back(output);
    }
  }
  for (const PlannedNode& node : graph.nodes) {
    for (const std::unique_ptr<PlannedGraph>& body : node.bodies) CollectValues(*body, values);
  }
}

std::string_view Text(const Carried& carried) { return carried ? *carried : std::string_view(); }

// A ValueInfoProto. The source's own spelling of the type is used for as long as it says the same.
Message EncodeValueInfo(std::string_view name, const Type& type, const ValueInfoProto& carried) {
  Message message;
  message.Bytes(onnx::ValueInfoProto::kNameFieldNumber, name);
  if (!carried.type.empty() && Identical(DecodeType(carried.type), type)) {
    message.Bytes(onnx::ValueInfoProto::kTypeFieldNumber, carried.type);
  } else if (const std::string encoded = EncodeType(type); !encoded.empty()) {
    message.Bytes(onnx::ValueInfoProto::kTypeFieldNumber, encoded);
  }
  message.Append(carried.rest);
  return message;
}

class GraphWriter {
 public:
  // Without a plan there is no value_info, as in a function.
  GraphWriter(const Plan* plan, DataFile* data) : plan_(plan), data_(data) {
    if (!plan) return;
    for (const Port& port : plan->graph.source->input_ports()) {
      for (const Dim& dim : port.declared.shape.value_or(Dims())) {
        if (dim.symbol()) symbols_.insert(*dim.symbol());
      }
    }
  }

  Message EncodeGraph(const PlannedGraph& graph) {
    const Graph& source = *graph.source;
    Message message;
    for (const PlannedNode& node : graph.nodes)
      message.Nested(onnx::GraphProto::kNodeFieldNumber, EncodeNode(node));
    const std::string& role = source.role().empty() ? "main" : source.role();
    message.Bytes(onnx::GraphProto::kNameFieldNumber, source.name().empty() ? role : source.name());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Tensor& fallback = source.input_ports()[i].default_value;
      if (!fallback.defined()) continue;
      message.Nested(onnx::GraphProto::kInitializerFieldNumber,
                     EncodeInitializer(graph.inputs[i]->name, fallback));
    }
    for (const PlannedValue* value : graph.constants) {
      message.Nested(onnx::GraphProto::kInitializerFieldNumber, EncodeConstant(*value));
    }
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      message.Nested(
          onnx::GraphProto::kInputFieldNumber,
          EncodePort(graph.inputs[i]->name, source.input_ports()[i], *source.inputs()[i], source));
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      message.Nested(onnx::GraphProto::kOutputFieldNumber,
                     EncodePort(graph.outputs[i]->name, source.output_ports()[i],
                                *source.outputs()[i], source));
    }
    if (plan_) AppendValueInfos(graph, message);
    message.Append(Text(source.carried()));
    return message;
  }

  Message EncodeNode(const PlannedNode& node) {
    Message message;
    for (const PlannedValue* input : node.inputs)
      message.Bytes(onnx::NodeProto::kInputFieldNumber, NameOf(input));
    for (const PlannedValue* output : node.outputs)
      message.Bytes(onnx::NodeProto::kOutputFieldNumber, NameOf(output));
    if (node.source && !node.source->name().empty()) {
      message.Bytes(onnx::NodeProto::kNameFieldNumber, node_names_.Make(node.source->name()));
    }
    message.Bytes(onnx::NodeProto::kOpTypeFieldNumber, node.op);
    for (const auto& [name, value] : node.attributes) {
      message.Nested(onnx::NodeProto::kAttributeFieldNumber, EncodeAttribute(name, value));
    }
    AppendBodies(node, message);
    if (!node.domain.empty()) message.Bytes(onnx::NodeProto::kDomainFieldNumber, node.domain);
    if (!node.overload.empty()) message.Bytes(onnx::NodeProto::kOverloadFieldNumber, node.overload);
    if (node.source) message.Append(Text(node.source->carried()));
    return message;
  }

 private:
  static std::string_view NameOf(const PlannedValue* value) {
    return value ? value->name : std::string_view();
  }

  void AppendBodies(const PlannedNode& node, Message& message) {
    using Kind = AttributeProto::Kind;
    const auto attribute_of = [&](size_t i) {
      const std::string_view role = node.bodies[i]->source->role();
      return role.substr(0, role.rfind(kListedRoleMark));
    };
    for (size_t i = 0; i < node.bodies.size();) {
      const std::string_view name = attribute_of(i);
      const bool listed = name != node.bodies[i]->source->role();
      Message attribute;
      attribute.Bytes(onnx::AttributeProto::kNameFieldNumber, name);
      for (; i < node.bodies.size() && attribute_of(i) == name; ++i) {
        attribute.Nested(
            listed ? onnx::AttributeProto::kGraphsFieldNumber : onnx::AttributeProto::kGFieldNumber,
            EncodeGraph(*node.bodies[i]));
      }
      attribute.Int(onnx::AttributeProto::kTypeFieldNumber,
                    static_cast<int64_t>(listed ? Kind::kGraphs : Kind::kGraph));
      message.Nested(onnx::NodeProto::kAttributeFieldNumber, attribute);
    }
  }

  // What may be said of a value in the file: numbers, and the sizes that the inputs name.
  Type Writable(const Type& type) const {
    Type kept = KeepSymbols(type, [&](const std::string& name) { return symbols_.contains(name); });
    if (!plan_ || plan_->shapes_disputed) {
      if (kept.shape) kept.shape = Dims(kept.shape->size());
    }
    return kept;
  }

  // The model's interface is as declared. Passes may have changed a nested graph's, so there the
  // declaration only fills in what is not known.
  Type PortType(const Port& port, const Value& value, const Graph& graph) const {
    const Type& declared = port.declared;
    Type inferred = Writable(value.type());
    if (inferred.kind == Type::Kind::kUnknown || inferred.dtype == DType::kUnknown) return declared;
    if (declared.kind == Type::Kind::kUnknown || declared.dtype == DType::kUnknown) return inferred;
    if (!graph.parent() || Has(*graph.parent(), Trait::kOpaque)) {
      Type type = declared;
      if (type.IsTensor() && !type.shape) type.shape = inferred.shape;
      return type;
    }
    // A loop may be given a value where its body takes an optional one.
    inferred.optional = declared.optional;
    if (!inferred.shape || (value.IsInput() && declared.shape && declared.rank() != value.rank())) {
      inferred.shape = declared.shape;
    }
    for (int64_t axis = 0; axis < declared.rank() && declared.rank() == value.rank(); ++axis) {
      if (!value.dim(axis).IsKnown()) (*inferred.shape)[axis] = declared.dim(axis);
    }
    return inferred;
  }

  Message EncodePort(std::string_view name, const Port& port, const Value& value,
                     const Graph& graph) const {
    // A function's operands may have any type.
    const Type type = plan_ ? PortType(port, value, graph) : Writable(value.type());
    return EncodeValueInfo(name, type, ParseValueInfo(Text(port.carried)));
  }

  // Only where the source had one, or a reader could not infer it; and a size is named only where
  // the source gave it that name. Runtimes choose their fusions by the sizes that they are told.
  // Told that two are equal, onnxruntime fuses a sum with its norm, in a kernel that is four times
  // slower.
  void AppendValueInfos(const PlannedGraph& graph, Message& message) const {
    for (const PlannedNode& node : graph.nodes) {
      for (const PlannedValue* value : node.outputs) {
        if (!value || !value->source || value->is_output) continue;
        const bool is_opaque = node.source && Has(*node.source, Trait::kOpaque);
        if (!is_opaque && !value->source->carried()) {
          if (IsUntypedByOnnxRuntime(node, *value->source)) {
            const Type element = Type::OfTensor(value->source->dtype(), std::nullopt);
            message.Nested(onnx::GraphProto::kValueInfoFieldNumber,
                           EncodeValueInfo(value->name, element, {}));
          }
          continue;
        }
        ValueInfoProto carried = ParseValueInfo(Text(value->source->carried()));
        Type type = Writable(value->source->type());
        const Type declared = carried.type.empty() ? Type() : DecodeType(carried.type);
        if (is_opaque && !carried.type.empty()) {
          if (Compatible(declared, type)) type = declared;
        } else {
          carried.type = {};
          for (int64_t axis = 0; !is_opaque && axis < type.rank(); ++axis) {
            const bool was_said =
                declared.rank() == type.rank() && declared.dim(axis) == type.dim(axis);
            if (!was_said && !type.dim(axis).IsNumber()) (*type.shape)[axis] = Dim();
          }
        }
        if (type.dtype == DType::kUnknown && carried.type.empty() && carried.rest.empty()) continue;
        message.Nested(onnx::GraphProto::kValueInfoFieldNumber,
                       EncodeValueInfo(value->name, type, carried));
      }
    }
  }

  Message EncodeConstant(const PlannedValue& value) {
    Message message = EncodeInitializer(value.name, *value.constant);
    for (const Field& field : Fields(value.source ? Text(value.source->carried()) : "")) {
      if (field.number == onnx::ValueInfoProto::kDocStringFieldNumber) {
        message.Bytes(onnx::TensorProto::kDocStringFieldNumber, field.Bytes());
      } else if (field.number == onnx::ValueInfoProto::kMetadataPropsFieldNumber) {
        message.Bytes(onnx::TensorProto::kMetadataPropsFieldNumber, field.Bytes());
      }
    }
    return message;
  }

  Message EncodeInitializer(std::string_view name, const Tensor& tensor) {
    const size_t size = tensor.byte_size();
    if (!data_ || size < kMinExternalBytes || tensor.dtype() == DType::kString) {
      return EncodeTensor(name, tensor);
    }
    const size_t offset =
        llvm::alignTo(data_size_, size < kMinPageAlignedBytes ? kVectorBytes : kPageBytes);
    data_->entries.push_back({offset, tensor});
    data_size_ = offset + size;
    Message message = EncodeTensorHeader(name, tensor);
    const auto add = [&](std::string_view key, const std::string& value) {
      message.Nested(onnx::TensorProto::kExternalDataFieldNumber,
                     Message()
                         .Bytes(onnx::StringStringEntryProto::kKeyFieldNumber, key)
                         .Bytes(onnx::StringStringEntryProto::kValueFieldNumber, value));
    };
    add("location", data_->name);
    add("offset", std::to_string(offset));
    add("length", std::to_string(size));
    message.Int(onnx::TensorProto::kDataLocationFieldNumber, 1);
    return message;
  }

  const Plan* plan_;
  DataFile* data_;
  size_t data_size_ = 0;
  std::set<std::string> symbols_;
  UniqueNames node_names_;
};

}  // namespace

void NameValues(PlannedGraph& graph) {
  PlannedValues values;
  CollectValues(graph, values);
  UniqueNames names(values.size());
  PlannedValues unnamed;
  for (const Claim claim : {Claim::kPort, Claim::kSource, Claim::kHint}) {
    for (PlannedValue* value : values) {
      if (value->claim != claim || (!value->name.empty() && names.Reserve(value->name))) continue;
      if (claim != Claim::kPort || value->name.empty()) {
        unnamed.push_back(value);
      } else if (value->graph == &graph) {
        throw InvalidArgument("two of the model's inputs and outputs are named '{}'", value->name);
      }
    }
  }
  for (PlannedValue* value : unnamed) {
    value->name = names.Make(value->name.empty() ? "value" : value->name);
  }
}

Message EncodeMainGraph(const Plan& plan, DataFile* data) {
  return GraphWriter(&plan, data).EncodeGraph(plan.graph);
}

std::string EncodeFunctionBody(PlannedGraph& body) {
  NameValues(body);
  GraphWriter writer(nullptr, nullptr);
  Message message;
  for (const PlannedValue* input : body.inputs)
    message.Bytes(onnx::FunctionProto::kInputFieldNumber, input->name);
  for (const PlannedValue* output : body.outputs)
    message.Bytes(onnx::FunctionProto::kOutputFieldNumber, output->name);
  for (PlannedValue* value : body.constants) {
    message.Nested(
        onnx::FunctionProto::kNodeFieldNumber,
        writer.EncodeNode(
            {.op = "Constant", .outputs = {value}, .attributes = {{"value", *value->constant}}}));
  }
  for (const PlannedNode& node : body.nodes) {
    message.Nested(onnx::FunctionProto::kNodeFieldNumber, writer.EncodeNode(node));
  }
  return message.ToString();
}

}  // namespace tenon::onnx_format
