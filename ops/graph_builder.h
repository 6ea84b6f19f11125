#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "ops/op_def.h"

namespace tenon {

// Everything that makes a node, for callers that need more than `Emit`.
struct NodeSpec {
  const OpDef* op = nullptr;
  Values inputs = {};
  Attributes attributes = {};
  size_t output_count = 1;
  // From GraphBuilder::NewBody.
  std::vector<std::unique_ptr<Graph>> bodies = {};
  // The source's name for the node, and for each of its results. Empty ones are made up.
  std::string name = {};
  std::vector<std::string> output_names = {};
  Carried carried = {};
};

// Appends typed nodes to a graph. Importers, decompositions and rewrites all build through it.
class GraphBuilder {
 public:
  // Appends at the end of `graph`.
  explicit GraphBuilder(Graph& graph);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  virtual ~GraphBuilder();

  Model& model() const { return graph().model(); }
  Graph& graph() const { return insertion_point_->graph(); }

  // Adds a node and returns its first result. Throws InvalidArgument, adding nothing, if the node
  // is malformed or ill-typed.
  Value* Emit(std::string_view op, const Values& inputs, Attributes attributes = {});
  Node& EmitNode(std::string_view op, const Values& inputs, Attributes attributes,
                 size_t output_count);
  Node& EmitNode(NodeSpec spec);
  // A node like `node`, nested graphs included, on other operands and with `changes` set among its
  // attributes. `node` may be in another model if it captures nothing.
  Node& Clone(const Node& node, const Values& inputs, const Attributes& changes = {});
  // Copies the nodes of `body`, with `arguments` for its inputs, and returns its outputs. It is a
  // nested graph whose captures are available here, or the main graph of any model.
  Values Inline(const Graph& body, const Values& arguments);
  // Builds `node`'s results out of simpler operators. Throws Unimplemented if there is no way.
  Values Decompose(const Node& node);

  Value* Constant(Tensor tensor, std::string_view name_hint = "const");
  Value* Scalar(DType dtype, double value);
  // A constant list of int64, for axes and shapes.
  Value* IntList(const Ints& values);

  // A graph for NodeSpec::bodies, which is filled through a builder of its own.
  std::unique_ptr<Graph> NewBody(std::string role) const;

  // These are for a graph under construction.
  // The value has `type`, which may name sizes that the port leaves anonymous.
  Value* AddInput(Port port, Type type);
  Value* AddInput(std::string name, const Type& type);
  void SetOutputs(const Values& values, std::vector<Port> ports);
  // Names each port after its value.
  void SetOutputs(const Values& values);
  void NameGraph(std::string name, Carried carried = {});
  // Gives a value the name that the source file has for it.
  static void NameValue(Value& value, std::string name, Carried carried = {});
  // Names a node after the one of the source that it stands for.
  static void NameAfterSource(Node& node);
  // Records what the source declares of a result that no rule can type.
  static void DeclareType(Value& value, const Type& type);

 protected:
  // New nodes go before `node`, which may be a graph's `returns()`.
  void InsertBefore(Node& node) { insertion_point_ = &node; }

  virtual void OnNewNode(Node& /*node*/) {}
  virtual void OnNewConstant(Value& /*value*/) {}
  virtual void OnLostUse(Value& /*value*/) {}

 private:
  Node& Finish(Node& node);

  Node* insertion_point_;
};

}  // namespace tenon
