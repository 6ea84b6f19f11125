#include "viz/changes.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <map>

#include "ir/walk.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMaxReadersShown = 3;
constexpr size_t kMaxNodesAround = 12;
constexpr size_t kMaxOperatorsNamed = 8;

using NodesById = llvm::DenseMap<uint64_t, const Node*>;

NodesById ById(const std::vector<Node*>& nodes) {
  NodesById by_id;
  for (const Node* node : nodes) by_id[node->id()] = node;
  return by_id;
}

std::string Operators(const std::vector<const Node*>& nodes) {
  std::vector<std::string> order;
  std::map<std::string, size_t> counts;
  for (const Node* node : nodes) {
    if (counts[node->op().id]++ == 0) order.push_back(node->op().id);
  }
  for (std::string& op : order) {
    if (counts[op] > 1) op = Format("{} {}", counts[op], op);
  }
  if (order.size() > kMaxOperatorsNamed) {
    order.resize(kMaxOperatorsNamed);
    order.emplace_back("…");
  }
  return Join(order);
}

std::vector<const Node*> Around(const std::vector<const Node*>& changed) {
  llvm::SetVector<const Node*> all(changed.begin(), changed.end());
  const auto add = [&](const Node* node) {
    if (node && !node->IsReturn() && all.size() < changed.size() + kMaxNodesAround)
      all.insert(node);
  };
  for (const Node* node : changed) {
    for (const Value* input : node->inputs()) add(input ? input->producer() : nullptr);
    for (const Value* result : node->outputs()) {
      size_t readers = 0;
      for (const Use& use : result->uses()) {
        if (readers++ == kMaxReadersShown) break;
        add(&use.user());
      }
    }
  }
  return {all.begin() + static_cast<ptrdiff_t>(changed.size()), all.end()};
}

class ChangeFinder {
 public:
  ChangeFinder(const Model& before, const Model& after)
      : old_nodes_(AllNodes(before.graph())),
        new_nodes_(AllNodes(after.graph())),
        old_by_id_(ById(old_nodes_)),
        new_by_id_(ById(new_nodes_)) {}

  std::vector<Change> Run() {
    AddNewNodes();
    AddRemovedNodes();
    AddEditedNodes();
    for (Change& change : changes_) {
      change.before.around = Around(change.before.changed);
      change.after.around = change.after.changed.empty() ? Survivors(change.before.around)
                                                         : Around(change.after.changed);
    }
    return std::move(changes_);
  }

 private:
  size_t NewChange() {
    changes_.emplace_back();
    return changes_.size() - 1;
  }

  // The nodes that one rewrite makes share a source name, and know the nodes that they replaced.
  void AddNewNodes() {
    for (const Node* node : new_nodes_) {
      if (old_by_id_.contains(node->id())) continue;
      const auto [entry, is_new] = by_source_.try_emplace(node->source_name(), changes_.size());
      if (is_new) NewChange();
      changes_[entry->second].after.changed.push_back(node);
      for (const std::string& origin : node->origins())
        by_origin_.try_emplace(origin, entry->second);
    }
  }

  // A node that nothing took the place of goes with a removed reader, if it had one.
  void AddRemovedNodes() {
    llvm::DenseMap<const Node*, size_t> change_of;
    const auto find = [&](const Node& node) {
      if (by_source_.contains(node.source_name())) return by_source_.lookup(node.source_name());
      const std::string& origin = node.origins().empty() ? node.source_name() : node.origins()[0];
      if (by_origin_.contains(origin)) return by_origin_.lookup(origin);
      for (const Value* result : node.outputs()) {
        for (const Use& use : result->uses()) {
          const Node* reader = use.user().IsReturn() ? use.user().graph().parent() : &use.user();
          if (change_of.contains(reader)) return change_of.lookup(reader);
        }
      }
      return kNone;
    };
    size_t heirless = 0;
    for (auto node = old_nodes_.rbegin(); node != old_nodes_.rend(); ++node) {
      if (new_by_id_.contains((*node)->id())) continue;
      size_t change = find(**node);
      if (change == kNone) change = NewChange(), ++heirless;
      change_of[*node] = change;
      changes_[change].before.changed.push_back(*node);
    }
    std::reverse(changes_.end() - static_cast<ptrdiff_t>(heirless), changes_.end());
    for (Change& change : changes_)
      std::reverse(change.before.changed.begin(), change.before.changed.end());
  }

  // Reading from a new node, or in place of a removed one, is part of that change.
  bool WasEdited(const Node& was, const Node& is) const {
    for (size_t i = 0; i < is.inputs().size(); ++i) {
      const Value *a = was.input(i), *b = is.input(i);
      if (!a || !b) continue;
      if ((a->producer() && !new_by_id_.contains(a->producer()->id())) ||
          (b->producer() && !old_by_id_.contains(b->producer()->id()))) {
        continue;
      }
      if (a->name() != b->name()) return true;
    }
    return was.placement() != is.placement() ||
           (is.output() && was.output()->layout() != is.output()->layout());
  }

  void AddEditedNodes() {
    for (const Node* node : new_nodes_) {
      const Node* old = old_by_id_.lookup(node->id());
      if (old && WasEdited(*old, *node)) changes_.push_back({{{old}, {}}, {{node}, {}}});
    }
  }

  std::vector<const Node*> Survivors(const std::vector<const Node*>& old) const {
    std::vector<const Node*> survivors;
    for (const Node* node : old) {
      if (const Node* same = new_by_id_.lookup(node->id())) survivors.push_back(same);
    }
    return survivors;
  }

  static constexpr size_t kNone = SIZE_MAX;

  const std::vector<Node*> old_nodes_;
  const std::vector<Node*> new_nodes_;
  const NodesById old_by_id_;
  const NodesById new_by_id_;
  llvm::StringMap<size_t> by_source_;
  llvm::StringMap<size_t> by_origin_;
  std::vector<Change> changes_;
};

}  // namespace

std::string Change::Summary() const {
  if (after.changed.empty()) return Operators(before.changed) + " removed";
  if (before.changed.empty()) return Operators(after.changed) + " added";
  if (before.changed[0]->id() == after.changed[0]->id())
    return Operators(after.changed) + " edited";
  return Format("{} → {}", Operators(before.changed), Operators(after.changed));
}

std::string Change::Scope() const {
  const std::vector<const Node*>& nodes = before.changed.empty() ? after.changed : before.changed;
  std::string_view scope = nodes[0]->source_name();
  for (const Node* node : nodes) {
    const std::string& name = node->source_name();
    const auto end = std::mismatch(scope.begin(), scope.end(), name.begin(), name.end()).first;
    scope = {scope.begin(), end};
  }
  scope = scope.substr(0, scope.rfind('/') + 1);
  return scope.size() > 1 ? std::string(scope) : "";
}

std::vector<Change> FindChanges(const Model& before, const Model& after) {
  return ChangeFinder(before, after).Run();
}

}  // namespace tenon
