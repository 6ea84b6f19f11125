// A node whose results nothing reads need not run. One with no results at all is there for some
// effect that only its runtime knows, so it stays.
#include <algorithm>

#include "ir/walk.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "passes/cleanup/rebuild_if.h"

namespace tenon {
namespace cleanup {
namespace {

bool HasEffects(const Node& node) {
  return AnyWithin(node, [](const Node& part) { return part.outputs().empty(); });
}

// Returns the If that has only those of `node`'s results that are read.
Node& WithoutUnusedResults(Node& node, Rewriter& rewriter) {
  const auto unused = [](const Value* result) { return result->use_count() == 0; };
  if (!node.IsUsed() || std::none_of(node.outputs().begin(), node.outputs().end(), unused))
    return node;
  Node* rebuilt = &node;
  rewriter.Replace(node, [&] {
    Values results = RebuildIf(rewriter, node, node.input(0), /*swapped=*/false);
    rebuilt = node.previous();
    return results;
  });
  return *rebuilt;
}

// Backwards, so that all of a node's readers have been judged before it is.
void Sweep(const Graph& graph, Rewriter& rewriter) {
  std::vector<Node*> nodes;
  for (Node* node = graph.last(); node; node = node->previous()) nodes.push_back(node);
  for (Node* node : nodes) {
    if (node->erased()) continue;
    // A rewrite erases its anchor if that is unused, and all that only it read.
    if (!node->IsUsed() && !HasEffects(*node) && rewriter.Rewrite(*node, [] {})) continue;
    if (node->Is("If")) node = &WithoutUnusedResults(*node, rewriter);
    for (const std::unique_ptr<Graph>& body : node->bodies()) Sweep(*body, rewriter);
  }
}

}  // namespace
}  // namespace cleanup

PassDef DeadCodeEliminationPass() {
  return PassDef("dead_code_elimination_pass",
                 "Removes nodes, and results of If, that no output depends on.")
      .Example("unused = Exp(x); y = Relu(x)", "y = Relu(x)")
      .Runs(Numerics::kExact, {}, [](PassContext& context) {
        cleanup::Sweep(context.model().graph(), context.rewriter());
      });
}

}  // namespace tenon
