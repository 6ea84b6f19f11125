#include "ir/walk.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace tenon {
namespace {

void AppendNodes(const Graph& graph, std::vector<Node*>& nodes) {
  for (Node& node : graph.nodes()) {
    for (const std::unique_ptr<Graph>& body : node.bodies()) AppendNodes(*body, nodes);
    nodes.push_back(&node);
  }
}

struct CaptureFinder {
  void VisitBodies(const Node& node) {
    for (const std::unique_ptr<Graph>& body : node.bodies()) {
      inside.insert(body.get());
      for (const Node& inner : body->nodes()) {
        VisitReads(inner);
        VisitBodies(inner);
      }
      VisitReads(body->returns());
    }
  }

  void VisitReads(const Node& node) {
    for (Value* input : node.inputs()) {
      if (input && input->graph() && !inside.contains(input->graph()) &&
          seen.insert(input).second) {
        captures.push_back(input);
      }
    }
  }

  llvm::DenseSet<const Graph*> inside;
  llvm::DenseSet<const Value*> seen;
  Values captures;
};

}  // namespace

std::vector<Node*> AllNodes(const Graph& graph) {
  std::vector<Node*> nodes;
  nodes.reserve(graph.node_count());
  AppendNodes(graph, nodes);
  return nodes;
}

size_t CountNodes(const Graph& graph) { return AllNodes(graph).size(); }

bool AnyNested(const Node& node, const std::function<bool(const Node&)>& holds) {
  return llvm::any_of(node.bodies(),
                      [&](const auto& body) { return llvm::any_of(body->nodes(), holds); });
}

bool AnyWithin(const Node& node, const std::function<bool(const Node&)>& holds) {
  return holds(node) || AnyNested(node, [&](const Node& inner) { return AnyWithin(inner, holds); });
}

Values Captures(const Node& node) {
  CaptureFinder finder;
  finder.VisitBodies(node);
  return std::move(finder.captures);
}

Node* AncestorIn(const Graph& graph, Node& node) {
  Node* ancestor = &node;
  while (ancestor && &ancestor->graph() != &graph) ancestor = ancestor->graph().parent();
  return ancestor;
}

Node& JustAfter(const Value& value) {
  Node* next = value.producer() ? value.producer()->next() : value.graph()->first();
  return next ? *next : value.graph()->returns();
}

bool IsAvailableAt(const Value& value, Node& node) {
  if (!value.graph()) return value.constant() != nullptr;
  const Node* reader = AncestorIn(*value.graph(), node);
  const Node* producer = value.producer();
  return reader && (!producer || (!producer->erased() && producer->IsBefore(*reader)));
}

}  // namespace tenon
