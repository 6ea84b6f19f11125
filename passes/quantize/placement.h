// Where a statically quantised model rounds. Runtimes make an integer kernel of a *group*: a node
// that reads DequantizeLinears, the chain that the target fuses with it, and the QuantizeLinear of
// the chain's result.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "passes/quantize/form.h"
#include "passes/quantize/layer.h"

namespace tenon::quantize {

// The bounds of a Relu, or of a Clip with constant ones; empty for any other node.
std::optional<std::pair<float, float>> ClampBounds(const Node& node);

// Whether each element of the node's results is one of its first operand's, or a bound of a clamp.
bool KeepsLevels(const Node& node);

class Placement {
 public:
  struct Group {
    std::vector<Node*> chain;
    bool is_layer = false;
    // Whether every reader of its results gets them rounded.
    bool rounds = false;

    Node& last() const { return *chain.back(); }
  };

  // Groups the layers and, as far as `may_join` allows, the nodes that lead from one to another.
  // With fewer layers, no other node joins.
  Placement(const Graph& graph, const QuantizedForm& form, std::span<const Layer> layers,
            const std::function<bool(const Node&)>& may_join);

  // In order.
  const std::vector<Group>& groups() const { return groups_; }
  // Null if the node is in none.
  const Group* GroupOf(const Node* node) const;
  // The operands of a group's node that are read through a DequantizeLinear, weights aside.
  std::vector<size_t> RoundedOperands(const Node& node) const;
  // Those operands, and the results of the groups that round. Some are there twice.
  Values RoundedValues() const;
  // The value whose range `value` is rounded to. Nodes that keep levels must keep the scale too.
  const Value& ScaleSource(const Value& value) const;

 private:
  void Add(Group group);

  std::vector<Group> groups_;
  llvm::DenseMap<const Node*, size_t> group_of_;
  mutable llvm::DenseMap<const Value*, const Value*> scale_sources_;
};

}  // namespace tenon::quantize
