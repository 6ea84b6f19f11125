// The graph IR: SSA values with use lists, and nodes in topological order.
//
// Nothing here changes a graph. GraphBuilder appends to one, and only the Rewriter edits one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/linked_range.h"
#include "ir/tensor.h"
#include "ir/type.h"

namespace tenon {

class Graph;
class Model;
class Mutation;
class Node;
class Value;

// What the source file said of a thing that no pass owns, such as doc strings and metadata, in the
// file format's own encoding. It is written back on export. Null if there is none.
using Carried = std::shared_ptr<const std::string>;

// The part of an operator's definition that the IR needs. Every Operator is an OpDef.
struct Operator {
  // How passes name it: "Conv" in the standard domain, else "domain.Name". A standard operator
  // held in an older meaning has an id of its own, such as "Softmax@11".
  std::string id;
  std::string domain;
  std::string name;
  Attributes defaults;
};

// How a tensor's elements lie in memory. An annotation: types are always logical.
enum class Layout : std::uint8_t {
  kPlain,         // Row-major.
  kChannelsLast,  // Axis 1 varies fastest.
};

std::string_view ToString(Layout layout);

// One operand slot of one node.
class Use {
 public:
  Node& user() const { return *user_; }
  size_t index() const;
  Use* next() const { return next_; }

 private:
  friend class Mutation;
  friend class Node;
  Node* user_ = nullptr;
  Use* previous_ = nullptr;
  Use* next_ = nullptr;
};

// A node's result, a graph's input, or a constant. Constants belong to the model as a whole.
class Value {
 public:
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  // A hint: several values may share one. Export makes names unique, and the source's names win.
  const std::string& name() const { return name_; }
  bool has_source_name() const { return has_source_name_; }
  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  int64_t rank() const { return type_.rank(); }
  Dim dim(int64_t axis) const { return type_.dim(axis); }
  Layout layout() const { return layout_; }
  const Carried& carried() const { return carried_; }

  // Null for an input or a constant.
  Node* producer() const { return producer_; }
  // The producer, if it is operator `op`; else null.
  Node* ProducedBy(std::string_view op) const;
  // The position among the producer's outputs, or among the graph's inputs.
  size_t index() const { return index_; }
  // The graph that defines it; null for a constant.
  Graph* graph() const;
  // Null unless the value is a constant. An input with a default is not one.
  const Tensor* constant() const { return constant_.defined() ? &constant_ : nullptr; }
  bool IsInput() const { return input_of_ != nullptr; }

  // Being a graph's output is a use, by its `returns()` node; so is a read from a nested graph.
  LinkedRange<Use> uses() const { return LinkedRange<Use>(first_use_); }
  size_t use_count() const { return use_count_; }
  // Whether some graph returns it.
  bool IsOutput() const { return return_count_ > 0; }
  // The reader, if there is exactly one use; else null.
  Node* OnlyUser() const { return use_count_ == 1 ? &first_use_->user() : nullptr; }

 private:
  friend class Model;
  friend class Mutation;
  Value();

  std::string name_;
  Type type_;
  Tensor constant_;
  Carried carried_;
  Node* producer_ = nullptr;
  Graph* input_of_ = nullptr;
  Use* first_use_ = nullptr;
  Use* last_use_ = nullptr;
  size_t use_count_ = 0;
  size_t return_count_ = 0;
  size_t index_ = 0;
  Layout layout_ = Layout::kPlain;
  bool has_source_name_ = false;
};

// A null entry is an optional operand that is left out.
using Values = std::vector<Value*>;

class Node {
 public:
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const Operator& op() const { return *op_; }
  bool Is(std::string_view op) const { return op_->id == op; }
  bool IsOneOf(std::initializer_list<std::string_view> ops) const {
    return std::find(ops.begin(), ops.end(), op_->id) != ops.end();
  }
  // Whether this is a graph's `returns()` node, which is not among its `nodes()`.
  bool IsReturn() const;
  // May be empty.
  const std::string& name() const { return name_; }
  const Carried& carried() const { return carried_; }

  const Values& inputs() const { return inputs_; }
  // Null if that operand is left out, or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  // None is null. An optional result that the source left out is there, unnamed and unused.
  const Values& outputs() const { return outputs_; }
  // Whether any of its results is read.
  bool IsUsed() const { return std::ranges::any_of(outputs_, &Value::use_count); }
  Value* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }
  // Nested graphs, each known by its `role()`.
  std::span<const std::unique_ptr<Graph>> bodies() const { return bodies_; }
  // Throws InvalidArgument if there is none in that role.
  Graph& body(std::string_view role) const;

  // The attributes that are written on the node, without the operator's defaults.
  const Attributes& attributes() const { return attributes_; }
  // The node's attribute, or else the operator's default, or else null.
  const Attribute* FindAttr(std::string_view name) const;
  // As FindAttr; these throw InvalidArgument if it is missing or of another kind.
  const Attribute& Attr(std::string_view name) const;
  int64_t Int(std::string_view name) const { return Attr(name).AsInt(); }
  float Float(std::string_view name) const { return Attr(name).AsFloat(); }
  const std::string& String(std::string_view name) const { return Attr(name).AsString(); }
  // For attributes whose default depends on the operands.
  int64_t IntOr(std::string_view name, int64_t fallback) const;
  Ints IntsOr(std::string_view name, Ints fallback) const;

  // The source model's name for the node that this one stands for. An unnamed node goes by the
  // name of its first result.
  const std::string& source_name() const { return source_name_; }
  // Source names of the nodes that this one took the place of; empty for a node of the source.
  const std::vector<std::string>& origins() const { return origins_; }
  // Unique in the model, and larger for a newer node. Kept by Model::Clone.
  uint64_t id() const { return id_; }
  // The device that the node is placed on; empty until a pass says.
  const std::string& placement() const { return placement_; }

  Graph& graph() const { return *graph_; }
  // Null at either end of the graph.
  Node* next() const { return next_; }
  Node* previous() const { return previous_; }
  // Both must be in one graph. Amortised O(1).
  bool IsBefore(const Node& other) const;
  // An erased node stays readable, with no operands, until its pass ends.
  bool erased() const { return erased_; }

 private:
  friend class Graph;
  friend class Mutation;
  friend class Use;
  Node();

  const Operator* op_ = nullptr;
  std::string name_;
  std::string source_name_;
  std::string placement_;
  std::vector<std::string> origins_;
  Carried carried_;
  Attributes attributes_;
  Values inputs_;
  std::vector<Use> uses_;
  Values outputs_;
  std::vector<std::unique_ptr<Graph>> bodies_;
  Graph* graph_ = nullptr;
  Node* next_ = nullptr;
  Node* previous_ = nullptr;
  uint64_t id_ = 0;
  mutable uint64_t order_ = 0;
  bool erased_ = false;
};

// An input or output as the outside sees it. A port keeps its name whichever value flows through
// it, so no rewrite can change the interface.
struct Port {
  std::string name;
  // As the source declared it, with its anonymous sizes unknown.
  Type declared = {};
  // Of an input that the caller may leave out.
  Tensor default_value = {};
  Carried carried = {};
};

class Graph {
 public:
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Model& model() const { return *model_; }
  // The node that holds this graph; null for the main graph.
  Node* parent() const { return parent_; }
  // What a nested graph is to its parent: "then_branch", "body".
  const std::string& role() const { return role_; }
  const std::string& name() const { return name_; }
  const Carried& carried() const { return carried_; }

  const Values& inputs() const { return inputs_; }
  const std::vector<Port>& input_ports() const { return input_ports_; }
  const Values& outputs() const { return returns_->inputs(); }
  const std::vector<Port>& output_ports() const { return output_ports_; }
  // Reads the outputs, and comes after every node.
  Node& returns() const { return *returns_; }

  // In topological order. Nested graphs' nodes are not among them.
  LinkedRange<Node> nodes() const { return LinkedRange<Node>(first_); }
  Node* first() const { return first_; }
  Node* last() const { return last_; }
  size_t node_count() const { return node_count_; }

 private:
  friend class Mutation;
  friend class Node;
  Graph();

  Model* model_ = nullptr;
  Node* parent_ = nullptr;
  std::string role_;
  std::string name_;
  Carried carried_;
  Values inputs_;
  std::vector<Port> input_ports_;
  std::vector<Port> output_ports_;
  std::unique_ptr<Node> returns_;
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  size_t node_count_ = 0;
  mutable bool order_is_valid_ = true;
};

// For messages: "Conv 'stem/conv'".
std::string Describe(const Node& node);
// For messages: "graph input 'x'", "constant 'w'", "'y', the result of Relu 'act'".
std::string Describe(const Value& value);

}  // namespace tenon
