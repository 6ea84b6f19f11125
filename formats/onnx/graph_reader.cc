#include "formats/onnx/graph_reader.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <set>
#include <utility>

#include "formats/onnx/codec.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/upgrade.h"
#include "support/errors.h"

namespace tenon::onnx_format {
namespace {

// From this IR version on, an initializer that is also an input is only that input's default.
constexpr int64_t kIrVersionWithDefaults = 4;

Carried Carry(std::string fields) {
  return fields.empty() ? nullptr : std::make_shared<const std::string>(std::move(fields));
}

// With the type as it was spelt, which says more than a Type can.
Carried CarryWithType(const ValueInfoProto& info) {
  if (info.type.empty()) return Carry(info.rest);
  return Carry(Message().Bytes(ValueInfoProto::kType, info.type).Append(info.rest).ToString());
}

Port ToPort(const ValueInfoProto& info) {
  return {std::string(info.name), DecodeType(info.type), {}, CarryWithType(info)};
}

// What a graph shares with the graphs nested in it.
struct Source {
  const Opsets& opsets;
  const TensorReader& tensors;
  int64_t ir_version = kIrVersionWithDefaults;
  // The sizes that the main graph's inputs name.
  std::set<std::string> symbols = {};
  // These two are null unless the graph is a function's body.
  const FunctionProto* function = nullptr;
  const Node* call = nullptr;
};

class GraphReader {
 public:
  GraphReader(const GraphProto& proto, GraphBuilder& builder, Source& source,
              const GraphReader* outer = nullptr)
      : proto_(proto), builder_(builder), source_(source), outer_(outer) {
    values_.reserve(proto.nodes.size() + proto.initializers.size());
    for (const ValueInfoProto& info : proto.value_infos) infos_[info.name] = &info;
    for (const ValueInfoProto& info : proto.outputs) {
      if (!info.type.empty()) infos_[info.name] = &info;
    }
  }

  void ReadMain(bool has_training_info) {
    std::vector<Port> ports = ReadInitializers();
    for (const Port& port : ports) {
      for (const Dim& dim : port.declared.shape.value_or(Dims())) {
        if (dim.symbol()) source_.symbols.insert(*dim.symbol());
      }
    }
    for (Port& port : ports) {
      Type type = MainInputType(port);
      AddInput(std::move(port), std::move(type));
    }
    ReadNodesAndOutputs();
    if (has_training_info) CarryUnreadInitializers();
  }

  Values ReadFunction(const Values& arguments, size_t result_count) {
    if (arguments.size() > proto_.inputs.size() || result_count > proto_.outputs.size()) {
      throw InvalidArgument("it has {} operands and {} results, where its function has {} and {}",
                            arguments.size(), result_count, proto_.inputs.size(),
                            proto_.outputs.size());
    }
    for (size_t i = 0; i < proto_.inputs.size(); ++i) {
      values_[proto_.inputs[i].name] = i < arguments.size() ? arguments[i] : nullptr;
    }
    for (const NodeProto& node : proto_.nodes) ReadNode(node);
    Values results;
    for (size_t i = 0; i < result_count; ++i) results.push_back(Output(proto_.outputs[i].name));
    return results;
  }

 private:
  // A known operator's rule gives the sizes of its graph's inputs, which may vary between
  // iterations.
  void ReadNested(bool sizes_as_declared) {
    for (Port& port : ReadInitializers()) {
      Type type = Trusted(port.declared);
      if (!sizes_as_declared) type.shape.reset();
      AddInput(std::move(port), std::move(type));
    }
    ReadNodesAndOutputs();
  }

  // The training graphs may read them: a learning rate, say.
  void CarryUnreadInitializers() {
    Message rest;
    rest.Append(proto_.rest);
    for (const TensorProto& initializer : proto_.initializers) {
      const Value& value = *values_[initializer.name];
      if (!value.constant() || value.use_count() > 0) continue;
      rest.Nested(GraphProto::kInitializer, EncodeTensor(initializer.name, *value.constant()));
    }
    builder_.NameGraph(std::string(proto_.name), Carry(rest.ToString()));
  }

  Type Trusted(Type type) const {
    return KeepSymbols(std::move(type),
                       [&](const std::string& name) { return source_.symbols.contains(name); });
  }

  Type MainInputType(const Port& port) const {
    Type type = port.declared;
    if (type.kind == Type::Kind::kUnknown && port.default_value.defined()) {
      return Type::OfTensor(port.default_value.dtype(), std::nullopt);
    }
    // The tensors of a sequence need not agree on a named size.
    if (!type.IsTensor()) return KeepSymbols(type, [](const std::string&) { return false; });
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      if (type.dim(axis).IsKnown()) continue;
      std::string name = Format("{}.{}", port.name, axis);
      while (source_.symbols.contains(name)) name += '\'';
      (*type.shape)[axis] = Dim::Symbol(std::move(name));
    }
    return type;
  }

  // Defines the constants, and returns the ports of the true inputs.
  std::vector<Port> ReadInitializers() {
    llvm::DenseMap<llvm::StringRef, Tensor> defaults;
    if (source_.ir_version >= kIrVersionWithDefaults) {
      for (const ValueInfoProto& input : proto_.inputs) defaults[input.name];
    }
    for (const TensorProto& initializer : proto_.initializers) {
      Tensor tensor = source_.tensors.Read(initializer);
      if (defaults.contains(initializer.name)) {
        defaults[initializer.name] = std::move(tensor);
      } else {
        AddConstant(initializer.name, std::move(tensor), initializer.rest);
      }
    }
    std::vector<Port> ports;
    for (const ValueInfoProto& input : proto_.inputs) {
      if (values_.contains(input.name)) continue;
      ports.push_back(ToPort(input));
      ports.back().default_value = defaults.lookup(input.name);
      input_names_.push_back(input.name);
    }
    return ports;
  }

  void AddInput(Port port, Type type) {
    const std::string_view name = input_names_[builder_.graph().inputs().size()];
    values_[name] = builder_.AddInput(std::move(port), std::move(type));
  }

  void AddConstant(std::string_view name, Tensor tensor, std::string rest) {
    Value* value = builder_.Constant(std::move(tensor), name);
    if (!source_.function)
      GraphBuilder::NameValue(*value, std::string(name), Carry(std::move(rest)));
    values_[name] = value;
  }

  void ReadNodesAndOutputs() {
    builder_.NameGraph(std::string(proto_.name), Carry(proto_.rest));
    for (const NodeProto& node : proto_.nodes) ReadNode(node);
    Values values;
    std::vector<Port> ports;
    for (const ValueInfoProto& output : proto_.outputs) {
      values.push_back(Output(output.name));
      ports.push_back(ToPort(output));
    }
    builder_.SetOutputs(values, std::move(ports));
  }

  // Null if there is no such name. The value is null if a call has left that operand out.
  Value* const* Find(std::string_view name) const {
    for (const GraphReader* scope = this; scope; scope = scope->outer_) {
      const auto found = scope->values_.find(name);
      if (found != scope->values_.end()) return &found->second;
    }
    return nullptr;
  }

  Value* Output(std::string_view name) const {
    Value* const* value = Find(name);
    if (!value || !*value) throw InvalidArgument("nothing defines the output '{}'", name);
    return *value;
  }

  Values ReadOperands(const NodeProto& node) const {
    Values operands;
    operands.reserve(node.inputs.size());
    for (const std::string_view name : node.inputs) {
      Value* const* value = name.empty() ? nullptr : Find(name);
      if (!value && !name.empty())
        throw InvalidArgument("it reads '{}', which nothing defines", name);
      operands.push_back(value ? *value : nullptr);
    }
    return operands;
  }

  // The value of an attribute that a function's body takes from its call.
  std::optional<Attribute> Referenced(const AttributeProto& attribute) const {
    if (!source_.function) {
      throw InvalidArgument("its attribute '{}' refers to '{}' outside a function", attribute.name,
                            attribute.reference);
    }
    if (attribute.kind == AttributeProto::Kind::kGraph) {
      throw Unimplemented("it takes the graph '{}' from its caller", attribute.reference);
    }
    if (const Attribute* given = source_.call->FindAttr(attribute.reference)) return *given;
    for (const AttributeProto& fallback : source_.function->defaults) {
      if (fallback.name == attribute.reference) return DecodeAttribute(fallback, source_.tensors);
    }
    return std::nullopt;
  }

  Attributes ReadAttributes(const NodeProto& node) const {
    Attributes attributes;
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graphs.empty()) continue;
      if (attributes.Find(attribute.name)) {
        throw InvalidArgument("it has the attribute '{}' twice", attribute.name);
      }
      std::optional<Attribute> value = attribute.reference.empty()
                                           ? DecodeAttribute(attribute, source_.tensors)
                                           : Referenced(attribute);
      if (value) attributes.Set(std::string(attribute.name), std::move(*value));
    }
    return attributes;
  }

  void ReadBodies(const NodeProto& node, NodeSpec& spec) {
    for (const AttributeProto& attribute : node.attributes) {
      const bool listed = attribute.kind == AttributeProto::Kind::kGraphs;
      if (!attribute.graphs.empty() &&
          attribute.name.find(kListedRoleMark) != std::string_view::npos) {
        throw Unimplemented("the name of its graph attribute '{}' has a '{}'", attribute.name,
                            kListedRoleMark);
      }
      for (size_t i = 0; i < attribute.graphs.size(); ++i) {
        spec.bodies.push_back(
            builder_.NewBody(listed ? Format("{}{}{}", attribute.name, kListedRoleMark, i)
                                    : std::string(attribute.name)));
        GraphBuilder builder(*spec.bodies.back());
        GraphReader(attribute.graphs[i], builder, source_, this)
            .ReadNested(spec.op->Has(Trait::kOpaque));
      }
    }
  }

  // Returns the definition that the draft then suits.
  const OpDef& MakeCurrent(const NodeProto& node, int64_t version, Draft& draft) {
    while (draft.output_count > 1 && node.outputs[draft.output_count - 1].empty() &&
           FindSchema(node.op_type, version)->max_outputs != kVariadic && node.op_type != "TopK" &&
           !draft.attributes.Find("training_mode")) {
      --draft.output_count;
    }
    const std::string id =
        Upgrade(draft, version, builder_) ? draft.op : HeldOverId(node.op_type, version);
    const OpDef* def = builder_.model().ops().Find(id);
    if (!def) throw Unimplemented("there is no definition of {}", id);

    return *def;
  }

  void ReadNode(const NodeProto& node) {
    const Callee callee = Resolve(builder_.model().ops(), node, source_.opsets);
    NodeSpec spec;
    try {
      if (!callee.def && callee.version == 0) throw Unimplemented("its operator is unknown");
      Draft draft{std::string(node.op_type), ReadOperands(node), ReadAttributes(node),
                  node.outputs.size(), node.read_outputs};
      if (!callee.def && node.op_type == "Constant") {
        if (node.outputs.size() != 1) throw InvalidArgument("it must have exactly one result");
        return AddConstant(node.outputs[0], ConstantValue(draft.attributes, source_.tensors), "");
      }
      spec.op = callee.def ? callee.def : &MakeCurrent(node, callee.version, draft);
      spec.inputs = std::move(draft.inputs);
      spec.attributes = std::move(draft.attributes);
      spec.output_count = draft.output_count;
      ReadBodies(node, spec);
    } catch (const Error& error) {
      throw error.At(Describe(node));
    }
    NameNode(node, spec);
    DefineResults(node, builder_.EmitNode(std::move(spec)));
  }

  // A function's names are its own. An opaque node keeps its results' all the same, since nothing
  // else shows which of them were asked for.
  void NameNode(const NodeProto& node, NodeSpec& spec) const {
    spec.carried = Carry(node.rest);
    if (!source_.function) {
      spec.name = node.name;
      spec.output_names.assign(node.outputs.begin(), node.outputs.begin() + spec.output_count);
    } else if (spec.op->Has(Trait::kOpaque)) {
      for (const std::string_view name : node.outputs) {
        spec.output_names.push_back(name.empty() ? ""
                                                 : Format("{}/{}", source_.function->name, name));
      }
    }
  }

  void DefineResults(const NodeProto& proto, Node& node) {
    const bool opaque = Has(node, Trait::kOpaque);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const std::string_view name = proto.outputs[i];
      if (name.empty()) continue;
      Value& value = *node.output(i);
      values_[name] = &value;
      const ValueInfoProto* info = infos_.lookup(name);
      if (!info || (!opaque && source_.function)) continue;
      if (opaque) GraphBuilder::DeclareType(value, Trusted(DecodeType(info->type)));
      GraphBuilder::NameValue(value, value.name(), CarryWithType(*info));
    }
  }

  const GraphProto& proto_;
  GraphBuilder& builder_;
  Source& source_;
  const GraphReader* outer_;
  llvm::DenseMap<llvm::StringRef, Value*> values_;
  llvm::DenseMap<llvm::StringRef, const ValueInfoProto*> infos_;
  Names input_names_;
};

}  // namespace

Tensor ConstantValue(const Attributes& attributes, const TensorReader& tensors) {
  if (std::distance(attributes.begin(), attributes.end()) != 1) {
    throw InvalidArgument("it must have exactly one attribute");
  }
  const Attribute& value = attributes.begin()->second;
  const auto length = [](const auto& list) { return Ints{static_cast<int64_t>(list.size())}; };
  switch (value.kind()) {
    case Attribute::Kind::kTensor:
      return value.AsTensor();
    case Attribute::Kind::kInt:
      return Tensor::FromInts(DType::kInt64, {}, {value.AsInt()});
    case Attribute::Kind::kInts:
      return Tensor::OfInts(value.AsInts());
    case Attribute::Kind::kFloat:
      return Tensor::Scalar(DType::kFloat32, value.AsFloat());
    case Attribute::Kind::kFloats:
      return Tensor::FromDoubles(DType::kFloat32, length(value.AsFloats()),
                                 {value.AsFloats().begin(), value.AsFloats().end()});
    case Attribute::Kind::kString:
      return StringTensor({}, {value.AsString()});
    case Attribute::Kind::kStrings:
      return StringTensor(length(value.AsStrings()),
                          {value.AsStrings().begin(), value.AsStrings().end()});
    case Attribute::Kind::kOpaque:
      break;
  }
  for (const Field& field : Fields(value.AsOpaque().bytes)) {
    if (field.number == AttributeProto::kSparseTensor) {
      return tensors.Read(ParseSparseTensor(field.Bytes()));
    }
  }
  throw InvalidArgument("its attribute '{}' holds no tensor", attributes.begin()->first);
}

void ReadMainGraph(const ModelProto& proto, const TensorReader& tensors, Model& model) {
  Source source{proto.opsets, tensors, proto.ir_version};
  GraphBuilder builder(model.graph());
  GraphReader(proto.graph, builder, source).ReadMain(HasTrainingInfo(proto.rest));
}

Values InlineFunction(GraphBuilder& builder, const Function& function, const Node& call,
                      const Values& inputs) {
  Source source{.opsets = function.proto.opsets,
                .tensors = *function.tensors,
                .function = &function.proto,
                .call = &call};
  return GraphReader(function.proto.body, builder, source)
      .ReadFunction(inputs, call.outputs().size());
}

}  // namespace tenon::onnx_format
