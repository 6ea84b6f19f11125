// Pairs the nodes of two graphs, whatever their names and order.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.h"

namespace tenon {

// What a model's nodes do, in terms that no name and no order of nodes affects.
class Signatures {
 public:
  explicit Signatures(const Model& model);

  // Every node at any depth, in an order that follows from the edges alone: each output's cone,
  // depth first, then the nodes that nothing reads.
  const std::vector<const Node*>& nodes() const { return order_; }
  // "Conv<group=2>", without the attributes that have their default values.
  static std::string Operation(const Node& node);
  // Its type, its elements if they are few, and a hash unless those say it all.
  const std::string& Constant(const Value& value) const { return constants_.at(&value); }
  // Of the operation and its constant operands.
  uint64_t Local(const Node& node) const { return hashes_.at(&node).local; }
  // Of all that the node is computed from.
  uint64_t Deep(const Node& node) const { return hashes_.at(&node).deep; }

 private:
  struct Hashes {
    uint64_t local;
    uint64_t deep;
  };

  void Sort(const Graph& graph, const std::vector<Node*>& all);

  std::unordered_map<const Value*, std::string> constants_;
  std::unordered_map<const Node*, Hashes> hashes_;
  std::vector<const Node*> order_;
};

// As Signatures::Constant.
std::string ExactText(const Tensor& tensor);

// The node's nested graphs, by role.
std::vector<const Graph*> SortedBodies(const Node& node);

// Each node of `b` that has a counterpart in `a`, to that counterpart. Graphs that differ in names
// and order alone are paired completely.
std::unordered_map<const Node*, const Node*> MatchNodes(const Model& a, const Signatures& of_a,
                                                        const Model& b, const Signatures& of_b);

}  // namespace tenon
