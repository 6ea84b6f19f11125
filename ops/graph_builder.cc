#include "ops/graph_builder.h"

#include <algorithm>
#include <utility>

#include "ir/mutation.h"
#include "ops/infer.h"
#include "ops/op_registry.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// So that an operator has one form, operands that are left out at the end are dropped.
Values Trimmed(Values inputs, const OpDef& def) {
  if (def.Has(Trait::kOpaque)) return inputs;
  while (inputs.size() > def.input_count().min && !inputs.back()) inputs.pop_back();
  return inputs;
}

void NameResultAfterOperator(Value& result) {
  const std::string& op = result.producer()->op().name;
  Mutation::SetName(result, result.index() == 0 ? op : Format("{}_{}", op, result.index()),
                    /*from_source=*/false);
}

}  // namespace

GraphBuilder::GraphBuilder(Graph& graph) : insertion_point_(&graph.returns()) {}

GraphBuilder::~GraphBuilder() = default;

Value* GraphBuilder::Emit(std::string_view op, const Values& inputs, Attributes attributes) {
  const OpDef& def = model().ops().Get(op);
  return EmitNode({.op = &def,
                   .inputs = inputs,
                   .attributes = std::move(attributes),
                   .output_count = std::max<size_t>(1, def.output_count().min)})
      .output();
}

Node& GraphBuilder::EmitNode(std::string_view op, const Values& inputs, Attributes attributes,
                             size_t output_count) {
  return EmitNode({.op = &model().ops().Get(op),
                   .inputs = inputs,
                   .attributes = std::move(attributes),
                   .output_count = output_count});
}

Node& GraphBuilder::EmitNode(NodeSpec spec) {
  Node& node =
      Mutation::NewNode(*insertion_point_, *spec.op, Trimmed(std::move(spec.inputs), *spec.op),
                        std::move(spec.attributes), spec.output_count);
  for (std::unique_ptr<Graph>& body : spec.bodies) Mutation::AddBody(node, std::move(body));
  std::string source_name = spec.name;
  for (Value* result : node.outputs()) {
    if (result->index() >= spec.output_names.size()) {
      NameResultAfterOperator(*result);
    } else if (std::string& name = spec.output_names[result->index()]; !name.empty()) {
      if (source_name.empty()) source_name = name;
      NameValue(*result, std::move(name));
    }
  }
  Mutation::SetName(node, std::move(spec.name), std::move(source_name), std::move(spec.carried));
  return Finish(node);
}

Node& GraphBuilder::Clone(const Node& node, const Values& inputs, const Attributes& changes) {
  Node& copy = Mutation::NewNode(*insertion_point_, node.op(), Trimmed(inputs, Def(node)),
                                 node.attributes().With(changes), node.outputs().size());
  Mutation::SetName(copy, "", "", node.carried());
  Mutation::SetPlacement(copy, node.placement());
  Mutation::ValueMap map;
  for (const std::unique_ptr<Graph>& body : node.bodies()) {
    Mutation::AddBody(copy, NewBody(body->role()));
    Mutation::CopyGraph(*body, *copy.bodies().back(), map);
  }
  for (Value* result : copy.outputs()) {
    const Value& original = *node.output(result->index());
    // An optional result that was left out stays so.
    if (!original.name().empty()) NameResultAfterOperator(*result);
    if (Has(node, Trait::kOpaque)) DeclareType(*result, original.type());
  }
  return Finish(copy);
}

Values GraphBuilder::Inline(const Graph& body, const Values& arguments) {
  TENON_CHECK(arguments.size() == body.inputs().size());
  Mutation::ValueMap map;
  for (size_t i = 0; i < arguments.size(); ++i) map[body.inputs()[i]] = arguments[i];
  for (const Node& node : body.nodes()) Finish(Mutation::CopyNode(node, *insertion_point_, map));
  Values outputs;
  for (Value* output : body.outputs()) outputs.push_back(Mutation::Mapped(output, model(), map));
  return outputs;
}

Values GraphBuilder::Decompose(const Node& node) {
  const OpDef::Decomposition& decomposition = Def(node).decomposition();
  if (!decomposition) throw Unimplemented("{} cannot be made of other operators", node.op().id);
  return decomposition(*this, node);
}

Node& GraphBuilder::Finish(Node& node) {
  try {
    CheckForm(node);
    InferTypes(node);
    OnNewNode(node);
  } catch (const Error&) {
    Mutation::RemoveNode(node);
    throw;
  }
  return node;
}

Value* GraphBuilder::Constant(Tensor tensor, std::string_view name_hint) {
  Value* value = Mutation::NewConstant(model(), std::move(tensor));
  Mutation::SetName(*value, std::string(name_hint), /*from_source=*/false);
  OnNewConstant(*value);
  return value;
}

Value* GraphBuilder::Scalar(DType dtype, double value) {
  return Constant(Tensor::Scalar(dtype, value));
}

Value* GraphBuilder::IntList(const Ints& values) { return Constant(Tensor::OfInts(values)); }

std::unique_ptr<Graph> GraphBuilder::NewBody(std::string role) const {
  TENON_CHECK(!role.empty());
  return Mutation::NewGraph(model(), std::move(role));
}

Value* GraphBuilder::AddInput(Port port, Type type) {
  return Mutation::AddInput(graph(), std::move(port), std::move(type));
}

Value* GraphBuilder::AddInput(std::string name, const Type& type) {
  return AddInput(Port{.name = std::move(name), .declared = type}, type);
}

void GraphBuilder::SetOutputs(const Values& values, std::vector<Port> ports) {
  const Values old = graph().outputs();
  Mutation::SetOutputs(graph(), values, std::move(ports));
  for (Value* value : old) OnLostUse(*value);
}

void GraphBuilder::SetOutputs(const Values& values) {
  std::vector<Port> ports;
  for (const Value* value : values) ports.push_back({.name = value->name()});
  SetOutputs(values, std::move(ports));
}

void GraphBuilder::NameGraph(std::string name, Carried carried) {
  Mutation::SetName(graph(), std::move(name), std::move(carried));
}

void GraphBuilder::NameValue(Value& value, std::string name, Carried carried) {
  Mutation::SetName(value, std::move(name), /*from_source=*/true, std::move(carried));
}

void GraphBuilder::NameAfterSource(Node& node) {
  Mutation::SetName(node, node.source_name(), node.source_name(), node.carried());
}

void GraphBuilder::DeclareType(Value& value, const Type& type) {
  Mutation::SetType(value, Intersect(value.type(), type));
}

}  // namespace tenon
