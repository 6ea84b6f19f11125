// What fusion needs to know of every node, worked out in one walk.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace tenon::gpu {

class Survey {
 public:
  explicit Survey(const Graph& graph);

  // At any depth, in order.
  const std::vector<Node*>& nodes() const { return nodes_; }
  // Among those. A graph's `returns()` comes after them all.
  size_t PositionOf(const Node& node) const;
  // Whether both are in one graph, on the device, with no part of the host's between them.
  bool InOnePart(const Node& a, const Node& b) const;
  // Whether it follows from constants and the inputs' sizes alone.
  bool IsKnown(const Value& value) const { return value.constant() || known_.contains(&value); }
  // Whether the planner works it out, at no cost to a run.
  bool IsShapeArithmetic(const Node& node) const;

 private:
  struct Place {
    size_t position;
    size_t part;
  };

  std::vector<Node*> nodes_;
  llvm::DenseMap<const Node*, Place> places_;
  llvm::DenseSet<const Value*> known_;
};

}  // namespace tenon::gpu
