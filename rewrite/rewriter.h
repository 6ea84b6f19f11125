#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon {

// The one way to change a built graph. Changes come in *rewrites*, each of which takes a valid
// graph to a valid graph, and is the unit that is counted, explained and bisected:
//
//   rewriter.Replace(node, [&] { return Values{rewriter.Emit("Relu", {node.input(0)})}; });
//
// When a rewrite ends, the nodes and constants that it left unused are erased, and its new nodes
// are marked with the source nodes that they stand for.
class Rewriter : public GraphBuilder {
 public:
  // Asked before each rewrite, with its anchor. If it says no, the rewrite is skipped.
  using Gate = std::function<bool(const Node& anchor)>;

  explicit Rewriter(Model& model, Gate gate = {});
  ~Rewriter() override;

  // Runs `edits` as one rewrite, with new nodes going just before `anchor`: the node that the
  // rewrite is reported at, or a graph's `returns()`. False if the gate refused.
  bool Rewrite(Node& anchor, const std::function<void()>& edits);
  // One rewrite that puts the values that `build` returns in place of `node`'s results.
  bool Replace(Node& node, const std::function<Values()>& build);
  bool Replace(Node& node, Value* value);

  // Visits every node that exists now, at any depth and in order, unless it has been erased by the
  // time its turn comes. Each node's types are up to date when it is visited.
  void ForEachNode(const std::function<void(Node&)>& visit);

  // The edits below throw PreconditionNotMet outside a rewrite, as does adding a node.

  // `to` must equal `from` on every run. It inherits the source's name for it, and what is known of
  // its type. Reads by this rewrite's new nodes stay, so that `to` can be made from `from`.
  // Throws InvalidArgument if the two types cannot agree.
  void ReplaceAllUses(Value& from, Value& to);
  // Results that are unused need no entry, or may have a null one.
  void ReplaceResults(Node& node, const Values& values);
  // The node's results must keep their types; if they would not, replace the node.
  void SetInput(Node& node, size_t index, Value* value);
  // New nodes now go before `node`.
  void SetInsertionPoint(Node& node);
  // Within one graph. The caller answers for the order staying topological.
  void MoveBefore(Node& node, Node& before);
  void SetLayout(Value& value, Layout layout);
  void SetPlacement(Node& node, std::string placement);
  void SetHint(std::string name, Attribute value);

  // These change a graph's interface, as do AddInput and SetOutputs. Call Retype afterwards.
  // The input must be unused.
  void RemoveInput(Graph& graph, size_t index);
  void SetInputPort(Graph& graph, size_t index, Port port, Type type);
  void SetOutputPort(Graph& graph, size_t index, Port port);
  // Works out every type afresh from the inputs'. Allowed outside a rewrite too.
  void Retype();

  // Sharpens `node`'s result types if its operands have changed.
  void Refresh(Node& node);
  // Brings all types up to date and frees what was erased. The pass manager calls it after a pass.
  void Finish();

  // Rewrites made so far.
  uint64_t count() const;
  // The nodes that the last rewrite made, in order, then those whose operands or readers it
  // changed.
  const std::vector<Node*>& touched() const;

 private:
  struct State;

  void OnNewNode(Node& node) override;
  void OnNewConstant(Value& value) override;
  void OnLostUse(Value& value) override;
  void ExpectOpen() const;
  void MarkStale(Node& node);
  void EraseUnused();
  void EndRewrite();

  std::unique_ptr<State> state_;
};

}  // namespace tenon
