// A value needs one Cast if its producer and some reader compute in different types.
#include "passes/precision/cast_economy.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <utility>
#include <vector>

#include "passes/precision/roles.h"

namespace tenon::precision {
namespace {

// Halving a constant of this many elements saves more than two Casts cost.
constexpr int64_t kLargeWeights = 1024;

template <typename Visit>
void ForEachComputedOperand(const Node& node, Visit visit) {
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    if (FollowsNode(node, operand) && !node.input(operand)->constant()) visit(node.input(operand));
  }
}

using Group = std::vector<const Node*>;

// The parts of `members` that float32 values connect, in the order of their first nodes.
std::vector<Group> ConnectedGroups(std::span<Node* const> nodes, NodeSet members) {
  std::vector<Group> groups;
  for (const Node* first : nodes) {
    if (!members.erase(first)) continue;
    Group& group = groups.emplace_back(1, first);
    const auto join = [&](const Node* node) {
      if (members.erase(node)) group.push_back(node);
    };
    for (size_t i = 0; i < group.size(); ++i) {
      const Node& node = *group[i];
      ForEachComputedOperand(node, [&](const Value* x) { join(x->producer()); });
      for (const Value* result : node.outputs()) {
        if (!IsFloat32(result)) continue;
        for (const Use& use : result->uses()) join(&use.user());
      }
    }
  }
  return groups;
}

class Economy {
 public:
  explicit Economy(NodeSet narrow) : narrow_(std::move(narrow)) {}

  const NodeSet& narrow() const { return narrow_; }

  // Takes the group back to float32 if that leaves fewer Casts.
  void WidenIfCheaper(const Group& group) {
    llvm::SmallMapVector<const Value*, int64_t, 8> reads;
    for (const Node* node : group) {
      ForEachComputedOperand(*node, [&](const Value* x) { ++reads[x]; });
      for (const Value* result : node->outputs()) {
        if (IsFloat32(result)) reads[result];
      }
    }
    int64_t saved = 0;
    for (const auto& [value, count] : reads) saved += NeedsCast(value, 0);
    for (const Node* node : group) narrow_.erase(node);
    for (const auto& [value, count] : reads) saved -= NeedsCast(value, count);
    if (saved <= 0) return narrow_.insert(group.begin(), group.end());
    for (const auto& [value, count] : reads) {
      readers_[value].narrow -= count;
      readers_[value].wide += count;
    }
  }

 private:
  struct Readers {
    int64_t narrow = 0;
    int64_t wide = 0;
  };

  // Supposing that `widened` of its narrow reads were in float32.
  bool NeedsCast(const Value* value, int64_t widened) {
    const auto [entry, is_new] = readers_.try_emplace(value);
    Readers& readers = entry->second;
    if (is_new) {
      for (const Use& use : value->uses()) {
        if (RoleOf(use.user()) == PrecisionRole::kAnyType) continue;
        const bool narrow = narrow_.contains(&use.user()) && FollowsNode(use.user(), use.index());
        ++(narrow ? readers.narrow : readers.wide);
      }
    }
    return narrow_.contains(value->producer()) ? readers.wide + widened > 0
                                               : readers.narrow - widened > 0;
  }

  NodeSet narrow_;
  llvm::DenseMap<const Value*, Readers> readers_;
};

}  // namespace

bool Gains(const Node& node) {
  if (RoleOf(node) == PrecisionRole::kProduct) return true;
  return llvm::any_of(node.inputs(), [&](const Value* x) {
    return IsFloat32(x) && x->constant() &&
           (x->constant()->size() >= kLargeWeights || node.Is("Gather"));
  });
}

NodeSet WorthTheirCasts(std::span<Node* const> nodes, NodeSet safe) {
  NodeSet cheap;
  for (const Group& island : ConnectedGroups(nodes, safe)) {
    const bool gains = llvm::any_of(island, [](const Node* node) { return Gains(*node); });
    for (const Node* node : island) {
      if (!gains) safe.erase(node);
      if (gains && !Gains(*node)) cheap.insert(node);
    }
  }
  Economy economy(std::move(safe));
  for (const Group& group : ConnectedGroups(nodes, cheap)) economy.WidenIfCheaper(group);
  const auto try_alone = [&](const Node* node) {
    if (cheap.contains(node) && economy.narrow().contains(node)) economy.WidenIfCheaper({node});
  };
  llvm::for_each(nodes, try_alone);
  llvm::for_each(llvm::reverse(nodes), try_alone);
  return economy.narrow();
}

}  // namespace tenon::precision
