#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.h"

namespace tenon {

// The primitive changes to the IR. They keep the links right and check nothing else, so only
// GraphBuilder, type inference and the Rewriter may use them. All are O(1) in the graph's size.
class Mutation {
 public:
  using ValueMap = std::unordered_map<const Value*, Value*>;

  static std::unique_ptr<Graph> NewGraph(Model& model, std::string role);
  static Value* NewConstant(Model& model, Tensor tensor);
  static Value* AddInput(Graph& graph, Port port, Type type);
  // The input must be unused. O(inputs).
  static void RemoveInput(Graph& graph, size_t index);
  static void SetOutputs(Graph& graph, const Values& values, std::vector<Port> ports);
  static Port& InputPort(Graph& graph, size_t index) { return graph.input_ports_[index]; }
  static Port& OutputPort(Graph& graph, size_t index) { return graph.output_ports_[index]; }

  // Inserts before `before`, which may be the graph's `returns()`.
  static Node& NewNode(Node& before, const Operator& op, const Values& inputs,
                       Attributes attributes, size_t output_count);
  static void AddBody(Node& node, std::unique_ptr<Graph> body);
  // Copies `node` and its nested graphs to before `before`, which may be in another model. Reads
  // go through `map`, which gains the results; constants of another model are copied on demand.
  static Node& CopyNode(const Node& node, Node& before, ValueMap& map);
  static Value* Mapped(Value* value, Model& model, ValueMap& map);
  // Copies the inputs, nodes and outputs of `from` into the empty graph `to`.
  static void CopyGraph(const Graph& from, Graph& to, ValueMap& map);
  static void MoveNode(Node& node, Node& before);
  // Unlinks a node whose results are unused, and drops its reads at every depth.
  static std::unique_ptr<Node> RemoveNode(Node& node);

  static void SetInput(Node& node, size_t index, Value* value);
  // Frees the bytes of an unused constant, which must not be used again.
  static void ReleaseConstant(Value& value);
  // Destroys all unused constants. O(constants).
  static void SweepConstants(Model& model);

  static void SetType(Value& value, Type type);
  static void SetLayout(Value& value, Layout layout);
  static void SetName(Value& value, std::string name, bool from_source, Carried carried = {});
  static void SetName(Node& node, std::string name, std::string source_name, Carried carried = {});
  static void SetName(Graph& graph, std::string name, Carried carried);
  static void SetOrigins(Node& node, std::vector<std::string> origins);
  static void SetPlacement(Node& node, std::string placement);
  static void SetHint(Model& model, std::string name, Attribute value);

  static std::unique_ptr<Model> Clone(const Model& model);

 private:
  static void Link(Node& node, Node& before);
  static void Unlink(Node& node);
  static void SetInputs(Node& node, const Values& values);
  static void DropReads(Node& node);
  static void CopyFacts(const Value& from, Value& to);
};

}  // namespace tenon
