#include "ir/graph.h"

#include <utility>

#include "ir/mutation.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void ForgetReads(const Graph& graph) {
  const auto forget = [](Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) Mutation::SetInput(node, i, nullptr);
  };
  for (Node& node : graph.nodes()) {
    forget(node);
    for (const std::unique_ptr<Graph>& body : node.bodies()) ForgetReads(*body);
  }
  forget(graph.returns());
}

}  // namespace

std::string_view ToString(Layout layout) {
  return layout == Layout::kPlain ? "plain" : "channels_last";
}

size_t Use::index() const { return this - user_->uses_.data(); }

Value::Value() = default;
Value::~Value() = default;

Node* Value::ProducedBy(std::string_view op) const {
  return producer_ && producer_->Is(op) ? producer_ : nullptr;
}

Graph* Value::graph() const { return producer_ ? &producer_->graph() : input_of_; }

Node::Node() = default;

Node::~Node() {
  for (const Value* output : outputs_) delete output;
}

bool Node::IsReturn() const { return this == graph_->returns_.get(); }

Graph& Node::body(std::string_view role) const {
  for (const std::unique_ptr<Graph>& body : bodies_) {
    if (body->role() == role) return *body;
  }
  throw InvalidArgument("the nested graph '{}' is missing", role);
}

const Attribute* Node::FindAttr(std::string_view name) const {
  const Attribute* own = attributes_.Find(name);
  return own ? own : op_->defaults.Find(name);
}

const Attribute& Node::Attr(std::string_view name) const {
  if (const Attribute* attribute = FindAttr(name)) return *attribute;
  throw InvalidArgument("the attribute '{}' is missing", name);
}

int64_t Node::IntOr(std::string_view name, int64_t fallback) const {
  const Attribute* attribute = FindAttr(name);
  return attribute ? attribute->AsInt() : fallback;
}

Ints Node::IntsOr(std::string_view name, Ints fallback) const {
  const Attribute* attribute = FindAttr(name);
  if (attribute) return attribute->AsInts();
  return fallback;
}

// Nodes carry rising labels with wide gaps, and are relabelled only after a gap has filled.
bool Node::IsBefore(const Node& other) const {
  TENON_CHECK(graph_ == other.graph_);
  if (!graph_->order_is_valid_) {
    uint64_t order = 0;
    for (const Node& node : graph_->nodes()) node.order_ = order += uint64_t{1} << 32;
    graph_->order_is_valid_ = true;
  }
  return order_ < other.order_;
}

Graph::Graph() = default;

// Use lists are not unlinked: a graph dies with its whole model, or after its reads were dropped.
// The exception is a body that was abandoned, as by an error, before any node came to hold it.
Graph::~Graph() {
  if (!role_.empty() && !parent_) ForgetReads(*this);
  for (const Node* node = first_; node;) delete std::exchange(node, node->next());
  for (const Value* input : inputs_) delete input;
}

std::string Describe(const Node& node) {
  if (node.IsReturn()) return "the graph's outputs";
  if (node.source_name().empty()) return node.op().id;
  return Format("{} '{}'", node.op().id, node.source_name());
}

std::string Describe(const Value& value) {
  if (value.constant()) return Format("constant '{}'", value.name());
  if (value.IsInput()) return Format("graph input '{}'", value.name());
  return Format("'{}', the result of {}", value.name(), Describe(*value.producer()));
}

}  // namespace tenon
