#include "ir/mutation.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ir/walk.h"
#include "support/make_error.h"

namespace tenon {
namespace {

const Operator& ReturnOperator() {
  static const Operator kReturn = {"return", "", "return", {}};
  return kReturn;
}

}  // namespace

std::unique_ptr<Graph> Mutation::NewGraph(Model& model, std::string role) {
  std::unique_ptr<Graph> graph(new Graph);
  graph->model_ = &model;
  graph->role_ = std::move(role);
  graph->returns_.reset(new Node);
  graph->returns_->op_ = &ReturnOperator();
  graph->returns_->graph_ = graph.get();
  graph->returns_->order_ = std::numeric_limits<uint64_t>::max();
  return graph;
}

Value* Mutation::NewConstant(Model& model, Tensor tensor) {
  TENON_CHECK(tensor.defined());
  Value* value = model.constants_.emplace_back(new Value).get();
  value->type_ = Type::Of(tensor);
  value->constant_ = std::move(tensor);
  return value;
}

Value* Mutation::AddInput(Graph& graph, Port port, Type type) {
  auto* value = new Value;
  value->input_of_ = &graph;
  value->index_ = graph.inputs_.size();
  value->type_ = std::move(type);
  SetName(*value, port.name, /*from_source=*/true);
  graph.inputs_.push_back(value);
  graph.input_ports_.push_back(std::move(port));
  ++graph.model_->revision_;
  return value;
}

void Mutation::RemoveInput(Graph& graph, size_t index) {
  TENON_CHECK(graph.inputs_.at(index)->use_count() == 0);
  delete graph.inputs_[index];
  graph.inputs_.erase(graph.inputs_.begin() + static_cast<ptrdiff_t>(index));
  graph.input_ports_.erase(graph.input_ports_.begin() + static_cast<ptrdiff_t>(index));
  for (size_t i = index; i < graph.inputs_.size(); ++i) graph.inputs_[i]->index_ = i;
  ++graph.model_->revision_;
}

void Mutation::SetOutputs(Graph& graph, const Values& values, std::vector<Port> ports) {
  TENON_CHECK(values.size() == ports.size());
  SetInputs(*graph.returns_, Values(values));
  graph.output_ports_ = std::move(ports);
}

Node& Mutation::NewNode(Node& before, const Operator& op, const Values& inputs,
                        Attributes attributes, size_t output_count) {
  Node& node = *new Node;
  node.op_ = &op;
  node.attributes_ = std::move(attributes);
  node.id_ = before.graph_->model_->next_node_id_++;
  Link(node, before);
  SetInputs(node, inputs);
  for (size_t i = 0; i < output_count; ++i) {
    Value* output = node.outputs_.emplace_back(new Value);
    output->producer_ = &node;
    output->index_ = i;
  }
  return node;
}

void Mutation::AddBody(Node& node, std::unique_ptr<Graph> body) {
  body->parent_ = &node;
  node.bodies_.push_back(std::move(body));
}

Value* Mutation::Mapped(Value* value, Model& model, ValueMap& map) {
  if (!value) return nullptr;
  if (const auto found = map.find(value); found != map.end()) return found->second;
  // A constant does not know its model, but its readers do.
  const bool foreign_constant =
      value->constant() && value->first_use_ && value->first_use_->user_->graph_->model_ != &model;
  if (!foreign_constant) return value;
  Value* copy = NewConstant(model, value->constant_);
  CopyFacts(*value, *copy);
  return map[value] = copy;
}

Node& Mutation::CopyNode(const Node& node, Node& before, ValueMap& map) {
  Model& model = *before.graph_->model_;
  Values inputs;
  for (Value* input : node.inputs_) inputs.push_back(Mapped(input, model, map));
  Node& copy = NewNode(before, *node.op_, inputs, node.attributes_, node.outputs_.size());
  SetName(copy, node.name_, node.source_name_, node.carried_);
  copy.origins_ = node.origins_;
  copy.placement_ = node.placement_;
  for (const std::unique_ptr<Graph>& body : node.bodies_) {
    AddBody(copy, NewGraph(model, body->role_));
    CopyGraph(*body, *copy.bodies_.back(), map);
  }
  for (size_t i = 0; i < node.outputs_.size(); ++i) {
    CopyFacts(*node.outputs_[i], *copy.outputs_[i]);
    map[node.outputs_[i]] = copy.outputs_[i];
  }
  return copy;
}

void Mutation::CopyGraph(const Graph& from, Graph& to, ValueMap& map) {
  SetName(to, from.name_, from.carried_);
  for (size_t i = 0; i < from.inputs_.size(); ++i) {
    Value* input = map[from.inputs_[i]] = AddInput(to, from.input_ports_[i], {});
    CopyFacts(*from.inputs_[i], *input);
  }
  for (const Node& node : from.nodes()) CopyNode(node, *to.returns_, map);
  Values outputs;
  for (Value* output : from.outputs()) outputs.push_back(Mapped(output, *to.model_, map));
  SetOutputs(to, outputs, from.output_ports_);
}

std::unique_ptr<Model> Mutation::Clone(const Model& model) {
  auto copy = std::make_unique<Model>(model.ops_);
  copy->info_ = model.info_;
  copy->hints_ = model.hints_;
  ValueMap map;
  for (Value* constant : model.Constants()) Mapped(constant, *copy, map);
  CopyGraph(*model.graph_, *copy->graph_, map);
  const std::vector<Node*> originals = AllNodes(*model.graph_);
  const std::vector<Node*> copies = AllNodes(*copy->graph_);
  for (size_t i = 0; i < originals.size(); ++i) copies[i]->id_ = originals[i]->id_;
  copy->next_node_id_ = model.next_node_id_;
  return copy;
}

void Mutation::MoveNode(Node& node, Node& before) {
  if (&node == &before) return;
  Unlink(node);
  Link(node, before);
}

std::unique_ptr<Node> Mutation::RemoveNode(Node& node) {
  for (const Value* output : node.outputs_) TENON_CHECK(output->use_count() == 0);
  Unlink(node);
  DropReads(node);
  return std::unique_ptr<Node>(&node);
}

void Mutation::DropReads(Node& node) {
  node.erased_ = true;
  SetInputs(node, {});
  for (const std::unique_ptr<Graph>& body : node.bodies_) {
    for (Node& inner : body->nodes()) DropReads(inner);
    DropReads(*body->returns_);
  }
}

void Mutation::SetInput(Node& node, size_t index, Value* value) {
  Use& use = node.uses_.at(index);
  const size_t returned = node.IsReturn() ? 1 : 0;
  if (Value* old = node.inputs_[index]) {
    (use.previous_ ? use.previous_->next_ : old->first_use_) = use.next_;
    (use.next_ ? use.next_->previous_ : old->last_use_) = use.previous_;
    --old->use_count_;
    old->return_count_ -= returned;
  }
  node.inputs_[index] = value;
  use.user_ = &node;
  use.next_ = nullptr;
  use.previous_ = value ? value->last_use_ : nullptr;
  if (value) {
    (use.previous_ ? use.previous_->next_ : value->first_use_) = &use;
    value->last_use_ = &use;
    ++value->use_count_;
    value->return_count_ += returned;
  }
  ++node.graph_->model_->revision_;
}

void Mutation::SetInputs(Node& node, const Values& values) {
  for (size_t i = 0; i < node.inputs_.size(); ++i) SetInput(node, i, nullptr);
  node.inputs_.assign(values.size(), nullptr);
  node.uses_.assign(values.size(), Use());
  for (size_t i = 0; i < values.size(); ++i) SetInput(node, i, values[i]);
}

void Mutation::ReleaseConstant(Value& value) {
  TENON_CHECK(value.use_count() == 0);
  value.constant_ = Tensor();
}

void Mutation::SweepConstants(Model& model) {
  std::erase_if(model.constants_, [](const auto& constant) { return constant->use_count() == 0; });
}

void Mutation::Link(Node& node, Node& before) {
  Graph& graph = *before.graph_;
  node.graph_ = &graph;
  node.next_ = before.IsReturn() ? nullptr : &before;
  node.previous_ = node.next_ ? before.previous_ : graph.last_;
  (node.previous_ ? node.previous_->next_ : graph.first_) = &node;
  (node.next_ ? node.next_->previous_ : graph.last_) = &node;
  ++graph.node_count_;
  ++graph.model_->revision_;

  // A short step leaves room for more insertions here, which is where the next ones come.
  const uint64_t low = node.previous_ ? node.previous_->order_ : 0;
  const uint64_t longest_step = uint64_t{1} << (node.next_ ? 20 : 32);
  node.order_ = low + std::min((before.order_ - low) / 2, longest_step);
  if (node.order_ == low) graph.order_is_valid_ = false;
}

void Mutation::Unlink(Node& node) {
  Graph& graph = *node.graph_;
  (node.previous_ ? node.previous_->next_ : graph.first_) = node.next_;
  (node.next_ ? node.next_->previous_ : graph.last_) = node.previous_;
  node.next_ = node.previous_ = nullptr;
  --graph.node_count_;
  ++graph.model_->revision_;
}

void Mutation::CopyFacts(const Value& from, Value& to) {
  SetName(to, from.name_, from.has_source_name_, from.carried_);
  to.type_ = from.type_;
  to.layout_ = from.layout_;
}

void Mutation::SetType(Value& value, Type type) {
  value.type_ = std::move(type);
  if (const Graph* graph = value.graph()) ++graph->model_->revision_;
}

void Mutation::SetLayout(Value& value, Layout layout) {
  value.layout_ = layout;
  if (const Graph* graph = value.graph()) ++graph->model_->revision_;
}

void Mutation::SetName(Value& value, std::string name, bool from_source, Carried carried) {
  value.name_ = std::move(name);
  value.has_source_name_ = from_source;
  value.carried_ = std::move(carried);
}

void Mutation::SetName(Node& node, std::string name, std::string source_name, Carried carried) {
  node.name_ = std::move(name);
  node.source_name_ = std::move(source_name);
  node.carried_ = std::move(carried);
}

void Mutation::SetName(Graph& graph, std::string name, Carried carried) {
  graph.name_ = std::move(name);
  graph.carried_ = std::move(carried);
}

void Mutation::SetOrigins(Node& node, std::vector<std::string> origins) {
  node.origins_ = std::move(origins);
}

void Mutation::SetPlacement(Node& node, std::string placement) {
  node.placement_ = std::move(placement);
  ++node.graph_->model_->revision_;
}

void Mutation::SetHint(Model& model, std::string name, Attribute value) {
  model.hints_.Set(std::move(name), std::move(value));
  ++model.revision_;
}

}  // namespace tenon
