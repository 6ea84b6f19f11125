#include "formats/onnx/graph_reader.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <set>
#include <utility>

#include "formats/onnx/codec.h"
#include "formats/onnx/constant_value.h"
#include "formats/onnx/held_over.h"
#include "formats/onnx/nonstandard.h"
#include "formats/onnx/rejected_nodes.h"
#include "formats/onnx/upgrade.h"
#include "ops/named_sizes.h"
#include "support/make_error.h"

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
  return Carry(Message()
                   .Bytes(onnx::ValueInfoProto::kTypeFieldNumber, info.type)
                   .Append(info.rest)
                   .ToString());
}

Port ToPort(const ValueInfoProto& info) {
  return {std::string(info.name), DecodeType(info.type), {}, CarryWithType(info)};
}

// Of a declared type, runtimes hold a node's result or a nested graph's input only to the element
// type. The shape is a hint.
Type WithoutShape(Type type) {
  type.shape.reset();
  return type;
}

// As a recurrent operator has. With none of them asked for, the node does nothing.
bool HasOnlyOptionalResults(const NodeProto& node, const Callee& callee) {
  const Schema* schema = FindSchema(node.op_type, callee.version);
  return schema && schema->min_outputs == 0;
}

// What a graph shares with the graphs nested in it.
struct Source {
  const Opsets& opsets;
  const TensorReader& tensors;
  int64_t ir_version = kIrVersionWithDefaults;
  // The sizes that the main graph's inputs name.
  std::set<std::string> symbols = {};
  // Null in a function's body, where a node that is rejected rejects the call.
  RejectedNodes* rejected = nullptr;
  // These two are null unless the graph is a function's body.
  const FunctionProto* function = nullptr;
  const Node* call = nullptr;
};

Source BodyOf(const Function& function, const Node& call) {
  return {.opsets = function.proto.opsets,
          .tensors = *function.tensors,
          .function = &function.proto,
          .call = &call};
}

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
    std::vector<Port> ports =
        ReadInitializers(source_.ir_version >= kIrVersionWithDefaults, has_training_info);
    for (const Port& port : ports) {
      for (const Dim& dim : port.declared.shape.value_or(Dims())) {
        if (dim.symbol()) source_.symbols.insert(*dim.symbol());
      }
    }
    for (Port& port : ports) {
      Type type = MainInputType(port);
      AddInput(std::move(port), std::move(type));
    }
    SeparateSizes(builder_.model());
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
  // The standard's operators feed only those inputs of their graphs that have no initializer. What
  // an opaque one feeds is not known.
  void ReadNested(const OpDef& owner) {
    const bool has_defaults =
        owner.Has(Trait::kOpaque) && source_.ir_version >= kIrVersionWithDefaults;
    for (Port& port : ReadInitializers(has_defaults, /*unread_too=*/false)) {
      Type type = WithoutShape(port.declared);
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
      rest.Nested(onnx::GraphProto::kInitializerFieldNumber,
                  EncodeTensor(initializer.name, *value.constant()));
    }
    builder_.NameGraph(std::string(proto_.name), Carry(rest.ToString()));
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

  // Defines the constants, and returns the ports of the true inputs. An initializer that nothing
  // needs is not looked at, so its data may be missing.
  std::vector<Port> ReadInitializers(bool has_defaults, bool unread_too) {
    llvm::DenseMap<llvm::StringRef, Tensor> defaults;
    for (const ValueInfoProto& input : proto_.inputs) defaults[input.name];
    const auto define = [&](std::string_view name, Tensor tensor, const std::string& rest) {
      if (has_defaults && defaults.contains(name)) {
        defaults[name] = std::move(tensor);
      } else {
        AddConstant(name, std::move(tensor), rest);
      }
    };
    for (const TensorProto& initializer : proto_.initializers) {
      if (initializer.is_read || unread_too || defaults.contains(initializer.name)) {
        define(initializer.name, source_.tensors.Read(initializer), initializer.rest);
      }
    }
    for (const NodeProto& node : proto_.nodes) {
      if (IsConstant(node) && defaults.contains(node.outputs[0])) {
        define(node.outputs[0], ReadConstant(node), "");
      }
    }
    std::vector<Port> ports;
    for (const ValueInfoProto& input : proto_.inputs) {
      if (values_.contains(input.name)) continue;
      const ValueInfoProto* typed = input.type.empty() ? infos_.lookup(input.name) : nullptr;
      ports.push_back(ToPort(typed ? *typed : input));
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
    if (attribute.kind == AttributeProto::Kind::kGraph) {
      throw Unimplemented("it takes the graph '{}' from its caller", attribute.reference);
    }
    if (const Attribute* given = source_.call->FindAttr(attribute.reference)) return *given;
    for (const AttributeProto& fallback : source_.function->defaults) {
      if (fallback.name == attribute.reference) return DecodeAttribute(fallback, source_.tensors);
    }
    return std::nullopt;
  }

  std::optional<Attribute> ReadAttribute(const AttributeProto& attribute) const {
    if (source_.function && !attribute.reference.empty()) return Referenced(attribute);
    return DecodeAttribute(attribute, source_.tensors);
  }

  // Of several attributes, the first counts.
  Tensor ReadConstant(const NodeProto& node) const {
    try {
      for (const AttributeProto& attribute : node.attributes) {
        if (std::optional<Attribute> value = ReadAttribute(attribute)) {
          return ConstantValue({{std::string(attribute.name), *value}}, source_.tensors);
        }
      }
      throw InvalidArgument("it has no value");
    } catch (const Error& error) {
      throw error.At(Describe(node));
    }
  }

  Attributes ReadAttributes(const NodeProto& node) const {
    Attributes attributes;
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graphs.empty()) continue;
      if (attributes.Find(attribute.name)) {
        throw InvalidArgument("it has the attribute '{}' twice", attribute.name);
      }
      std::optional<Attribute> value = ReadAttribute(attribute);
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
        GraphReader(attribute.graphs[i], builder, source_, this).ReadNested(*spec.op);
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
    const bool is_current = Upgrade(draft, version, builder_);
    if (is_current) Standardize(draft, builder_);
    const std::string id = is_current ? draft.op : HeldOverId(node.op_type, version);
    const OpDef* def = builder_.model().ops().Find(id);
    if (!def) throw Unimplemented("there is no definition of {}", id);

    return *def;
  }

  void ReadNode(const NodeProto& node) {
    if (IsConstant(node)) {
      if (values_.contains(node.outputs[0])) return;
      return AddConstant(node.outputs[0], ReadConstant(node), "");
    }
    Callee callee = Resolve(builder_.model().ops(), node, source_.opsets);
    if (!callee.def && node.outputs.empty() && HasOnlyOptionalResults(node, callee)) return;
    // A graph is read again when its node is rejected, but each node is judged once.
    if (const OpDef* def = source_.rejected ? source_.rejected->Find(node) : nullptr)
      callee = {def};
    if (const std::optional<Error> cause = TryNode(node, callee)) {
      if (!source_.rejected) throw Error(*cause);
      // In an opset older than the operator, each runtime has its own definition.
      if (!callee.def && callee.version > source_.opsets.at("")) callee.version = 0;
      TENON_CHECK(!TryNode(node, {&source_.rejected->Add(node, callee, *cause)}));
      const Node& kept = *builder_.graph().last();
      if (callee.def) {
        if (const Function* function = FunctionOf(*callee.def)) ExpectLoadable(*function, kept);
      } else if (callee.version != 0 && source_.rejected->IsUnloadable(kept, callee.version)) {
        throw Error(*cause);
      }
    }
  }

  // Reads the body for this call, with the nodes that are rejected but loadable left opaque.
  static void ExpectLoadable(const Function& function, const Node& call) {
    const auto ops = std::make_shared<OpRegistry>(call.graph().model().shared_ops());
    Model scratch(ops);
    GraphBuilder builder(scratch.graph());
    Values arguments;
    for (const Value* input : call.inputs()) {
      arguments.push_back(
          input ? builder.AddInput(Format("operand {}", arguments.size()), input->type())
                : nullptr);
    }
    RejectedNodes rejected(*ops);
    Source source = BodyOf(function, call);
    source.rejected = &rejected;
    try {
      GraphReader(function.proto.body, builder, source)
          .ReadFunction(arguments, call.outputs().size());
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::kUnimplemented) throw error.At(Describe(call));
    }
  }

  // Adds the node, or returns why its operator rejects it. Throws if the file itself is at fault.
  std::optional<Error> TryNode(const NodeProto& node, const Callee& callee) {
    NodeSpec spec;
    try {
      if (!callee.def && callee.version == 0) throw Unimplemented("its operator is unknown");
      if (!callee.def && node.op_type == "Constant") {
        throw InvalidArgument("it must have exactly one result");
      }
      Draft draft{std::string(node.op_type), ReadOperands(node), ReadAttributes(node),
                  node.outputs.size(), node.read_outputs};
      try {
        spec.op = callee.def ? callee.def : &MakeCurrent(node, callee.version, draft);
      } catch (const Error& error) {
        return error.At(Describe(node));
      }
      spec.inputs = std::move(draft.inputs);
      spec.attributes = std::move(draft.attributes);
      spec.output_count = draft.output_count;
      ReadBodies(node, spec);
    } catch (const Error& error) {
      throw error.At(Describe(node));
    }
    NameNode(node, spec);
    Node* added = nullptr;
    try {
      added = &builder_.EmitNode(std::move(spec));
    } catch (const Error& error) {
      return error;
    }
    DefineResults(node, *added);
    if (source_.rejected) source_.rejected->Note(*added);
    return std::nullopt;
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
      if (opaque) GraphBuilder::DeclareType(value, WithoutShape(DecodeType(info->type)));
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

std::unique_ptr<Model> ReadModel(const ModelProto& proto, const TensorReader& tensors,
                                 std::shared_ptr<const OpRegistry> ops) {
  const auto own_ops = std::make_shared<OpRegistry>(std::move(ops));
  auto model = std::make_unique<Model>(own_ops);
  model->info() = {proto.ir_version, proto.opsets, std::make_shared<const std::string>(proto.rest)};
  RejectedNodes rejected(*own_ops);
  Source source{.opsets = proto.opsets,
                .tensors = tensors,
                .ir_version = proto.ir_version,
                .rejected = &rejected};
  GraphBuilder builder(model->graph());
  GraphReader(proto.graph, builder, source).ReadMain(HasTrainingInfo(proto.rest));
  return model;
}

Values InlineFunction(GraphBuilder& builder, const Function& function, const Node& call,
                      const Values& inputs) {
  Source source = BodyOf(function, call);
  return GraphReader(function.proto.body, builder, source)
      .ReadFunction(inputs, call.outputs().size());
}

}  // namespace tenon::onnx_format
