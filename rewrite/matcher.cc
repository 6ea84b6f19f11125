#include "rewrite/matcher.h"

#include <llvm/ADT/SmallPtrSet.h>

#include <algorithm>
#include <tuple>

#include "support/make_error.h"

namespace tenon {

bool Miss::NearerThan(const Miss& other) const {
  return std::tie(conditions_passed, vars_bound) >
         std::tie(other.conditions_passed, other.vars_bound);
}

Matcher::Matcher(Match& match, std::optional<Miss>& nearest_miss)
    : match_(match), rule_(match.rule_.definition()), nearest_miss_(nearest_miss) {}

bool Matcher::Search(const Rule::Definition::Root& root) {
  Value* result = match_.root().output();
  for (const Var alias : root.aliases) match_.bindings_[alias.index] = result;
  const Goal goal = {root.node, result, nullptr};
  return Solve(&goal);
}

bool Matcher::Solve(const Goal* goal) {
  if (!goal) return Accept();
  Value*& binding = match_.bindings_[goal->var.index];
  if (binding) return binding == goal->value && Solve(goal->rest);
  binding = goal->value;
  if (SolveUnbound(rule_.patterns[goal->var.index], *goal)) return true;
  binding = nullptr;
  return false;
}

bool Matcher::SolveUnbound(const Pattern& pattern, const Goal& goal) {
  const Node* producer = goal.value ? goal.value->producer() : nullptr;
  switch (pattern.kind) {
    case Pattern::Kind::kValue:
      return goal.value && Solve(goal.rest);
    case Pattern::Kind::kOptionalValue:
    case Pattern::Kind::kRest:
      return Solve(goal.rest);
    case Pattern::Kind::kNode:
      return producer && goal.value->index() == 0 && SolveNode(pattern, *producer, goal.rest);
    case Pattern::Kind::kOutput: {
      if (!producer || goal.value->index() != pattern.output_index) return false;
      const Goal node = {pattern.children[0], producer->output(), goal.rest};
      return Solve(&node);
    }
    case Pattern::Kind::kAnyOf:
      return std::any_of(pattern.children.begin(), pattern.children.end(), [&](Var alternative) {
        const Goal choice = {alternative, goal.value, goal.rest};
        return Solve(&choice);
      });
  }
  return false;
}

bool Matcher::SolveNode(const Pattern& pattern, const Node& node, const Goal* rest) {
  // Fusing across a graph's border would move work into a loop or a branch.
  const bool in_reach = pattern.shared || &node.graph() == &match_.root().graph();
  if (!in_reach || !pattern.ops.Accepts(node.op())) return false;
  if (IsDisputed(node) && !rule_.matches_disputed) return false;
  const size_t count = pattern.children.size();
  const bool open_ended =
      count > 0 && rule_.patterns[pattern.children.back().index].kind == Pattern::Kind::kRest;
  if (node.inputs().size() > count && !open_ended) return false;
  const size_t listed = open_ended ? count - 1 : count;
  if (SolveOperands(pattern, node, listed, /*swapped=*/false, rest)) return true;
  return listed > 0 && Has(node, Trait::kCommutative) && node.inputs().size() == 2 &&
         node.input(0) != node.input(1) &&
         SolveOperands(pattern, node, listed, /*swapped=*/true, rest);
}

// Puts the first `count` operands in front of `rest`, so that they are matched in order.
bool Matcher::SolveOperands(const Pattern& pattern, const Node& node, size_t count, bool swapped,
                            const Goal* rest) {
  if (count == 0) return Solve(rest);
  const size_t last = count - 1;
  const Goal goal = {pattern.children[last], node.input(swapped && last < 2 ? 1 - last : last),
                     rest};
  return SolveOperands(pattern, node, last, swapped, &goal);
}

bool Matcher::Accept() {
  match_.derived_.clear();
  for (const Condition& guard : rule_.guards) {
    if (!guard(match_)) return false;
  }
  size_t passed = 0;
  for (const auto& [name, holds] : rule_.conditions) {
    if (const Verdict verdict = holds(match_); !verdict) return Refuse(name, verdict, passed);
    ++passed;
  }
  const Verdict verdict = NoOutsideUse();
  return verdict || Refuse(Rule::kNoOutsideUse, verdict, passed);
}

// A Shared node that stays keeps its operands too, so what lies under it is not looked at.
Verdict Matcher::NoOutsideUse() const {
  llvm::SmallPtrSet<const Node*, 32> inside;
  std::vector<bool> must_vanish(rule_.patterns.size());
  for (size_t i = rule_.patterns.size(); i-- > 0;) {
    const Pattern& pattern = rule_.patterns[i];
    if (!match_.bindings_[i]) continue;
    if (pattern.kind == Pattern::Kind::kNode) {
      inside.insert(match_.bindings_[i]->producer());
      if (match_.bindings_[i]->producer() == &match_.root()) must_vanish[i] = true;
    }
    if (pattern.shared && match_.bindings_[i]->producer() != &match_.root()) must_vanish[i] = false;
    if (!must_vanish[i]) continue;
    for (const Var child : pattern.children) must_vanish[child.index] = true;
  }
  for (size_t i = 0; i < rule_.patterns.size(); ++i) {
    if (!must_vanish[i] || !match_.bindings_[i] || rule_.patterns[i].kind != Pattern::Kind::kNode)
      continue;
    const Node& node = match_.node({i});
    if (&node == &match_.root()) continue;
    for (const Value* result : node.outputs()) {
      for (const Use& use : result->uses()) {
        if (use.user().IsReturn())
          return Verdict::No(Format("'{}' is also a graph output", result->name()));
        if (!inside.contains(&use.user())) {
          return Verdict::No(
              Format("'{}' is also read by {}", result->name(), Describe(use.user())));
        }
      }
    }
  }
  return true;
}

bool Matcher::Refuse(std::string_view condition, const Verdict& verdict, size_t conditions_passed) {
  const Values& bindings = match_.bindings_;
  const size_t unbound = std::count(bindings.begin(), bindings.end(), nullptr);
  Miss miss = {{}, {}, conditions_passed, bindings.size() - unbound};
  if (!nearest_miss_ || miss.NearerThan(*nearest_miss_)) {
    miss.condition = condition;
    miss.detail = verdict.reason();
    nearest_miss_ = std::move(miss);
  }
  return false;
}

}  // namespace tenon
