#pragma once

#include <map>
#include <tuple>

#include "rewrite/rewriter.h"
#include "runtime/backend.h"

namespace tenon {

// Whether the layouts of a node's operands and results are those of `convention`.
bool Follows(const Node& node, const Convention& convention);

// Makes a graph's layout annotations true, by putting a tenon.Reorder wherever a node reads a
// value that is not in the layout it needs. Readers in one graph share a reorder.
class ReorderInserter {
 public:
  explicit ReorderInserter(Rewriter& rewriter) : rewriter_(rewriter) {}

  // Annotates `node`'s results and reorders its operands, in one rewrite or none. Nodes must come
  // in order. A graph's `returns()` takes the default convention.
  void Impose(Node& node, const Convention& convention);
  // Makes the outputs of `graph`, and of every graph nested in it, plain.
  void ImposeOnOutputs(const Graph& graph);

 private:
  Value* InLayout(Value& value, Layout layout);

  Rewriter& rewriter_;
  std::map<std::tuple<const Graph*, const Value*, Layout>, Value*> made_;
};

}  // namespace tenon
