#include "rewrite/footprint.h"

#include <algorithm>

#include "ir/walk.h"
#include "support/make_error.h"

namespace tenon {

// A Shared node that stays keeps its operands too, so what lies under it is not looked at.
Footprint::Footprint(const Match& match, const Rule::Definition& rule)
    : match_(match), rule_(rule) {
  std::vector<bool> must_vanish(rule.patterns.size());
  for (const Var result : rule.results) must_vanish[result.index] = true;
  std::vector<const Node*> last_first;
  for (size_t i = rule.patterns.size(); i-- > 0;) {
    const Pattern& pattern = rule.patterns[i];
    if (match.ValuesOf({i}).empty()) continue;
    const std::vector<Node*> nodes = match.NodesOf({i});
    const bool is_root = pattern.kind == Pattern::Kind::kNode && nodes[0] == &match.root();
    const bool vanishes = is_root || (must_vanish[i] && !pattern.shared);
    // A node that stays must not keep one alive that reads a result whose new value comes later.
    if (vanishes || rule.results.empty()) inside_.insert(nodes.begin(), nodes.end());
    if (!vanishes) continue;
    last_first.insert(last_first.end(), nodes.rbegin(), nodes.rend());
    for (const Var child : pattern.children) must_vanish[child.index] = true;
  }
  vanishing_.insert(last_first.rbegin(), last_first.rend());
}

bool Footprint::IsReplaced(const Value& value) const {
  return value.producer() == &match_.root() ||
         std::ranges::any_of(rule_.results, [&](Var result) { return match_[result] == &value; });
}

Verdict Footprint::NoOutsideUse() const {
  for (const Node* node : vanishing_) {
    for (const Value* result : node->outputs()) {
      if (IsReplaced(*result)) continue;
      for (const Use& use : result->uses()) {
        if (use.user().IsReturn())
          return Verdict::No(Format("'{}' is also a graph output", result->name()));
        if (!inside_.contains(&use.user())) {
          return Verdict::No(
              Format("'{}' is also read by {}", result->name(), Describe(use.user())));
        }
      }
    }
  }
  return true;
}

Verdict Footprint::OperandsStay() const {
  for (size_t i = 0; i < rule_.patterns.size(); ++i) {
    const Pattern& pattern = rule_.patterns[i];
    if (!pattern.children.empty() || pattern.BindsNodes()) continue;
    for (const Value* value : match_.ValuesOf({i})) {
      if (vanishing_.contains(value->producer()))
        return Verdict::No(
            Format("{} is '{}', which the match makes", pattern.name, value->name()));
    }
  }
  return true;
}

Verdict Footprint::NoCycle(Site& site) const {
  if (Verdict verdict = OperandsStay(); !verdict) return verdict;
  Values replaced = match_.root().outputs();
  for (const Var result : rule_.results) replaced.push_back(match_[result]);
  llvm::SmallPtrSet<const Node*, 8> producers;
  site = {&match_.root()};
  for (const Value* value : replaced) {
    producers.insert(value->producer());
    if (site.last->IsBefore(*value->producer())) site.last = value->producer();
  }
  llvm::SmallPtrSet<const Node*, 32> seen;
  for (Value* start : replaced) {
    for (Values pending = {start}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      for (const Use& use : value->uses()) {
        Node* reader = AncestorIn(site.last->graph(), use.user());
        if (reader->IsReturn() || site.last->IsBefore(*reader)) continue;
        if (value == start && vanishing_.contains(reader)) continue;
        if (vanishing_.contains(reader) || producers.contains(reader)) {
          return Verdict::No(Format("{} reads '{}', which depends on '{}'", Describe(*reader),
                                    value->name(), start->name()));
        }
        if (!seen.insert(reader).second) continue;
        site.early_readers.push_back(reader);
        pending.insert(pending.end(), reader->outputs().begin(), reader->outputs().end());
      }
    }
  }
  std::ranges::sort(site.early_readers,
                    [](const Node* a, const Node* b) { return a != b && a->IsBefore(*b); });
  return true;
}

}  // namespace tenon
