#include "rewrite/matcher.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallPtrSet.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

// Lists and chains can lie on a graph in very many ways. This bounds the search at one root.
constexpr size_t kMaxWork = 1 << 20;
// A step that is not allowed is followed through no later operand.
constexpr size_t kStrayEntrances = 3;

bool CanSwap(const Node& node) {
  return Has(node, Trait::kCommutative) && node.inputs().size() == 2 &&
         node.input(0) != node.input(1);
}

Value* OperandOf(const Node& node, size_t index, bool swapped) {
  return node.input(swapped && index < 2 ? 1 - index : index);
}

bool AreSame(const Value* a, const Value* b) {
  return a == b || (a && b && a->constant() && b->constant() && *a->constant() == *b->constant());
}

std::vector<size_t> EntrancesOf(const Pattern& chain, const Node& node) {
  if (chain.entrances) return chain.entrances(node);
  return CanSwap(node) ? std::vector<size_t>{0, 1} : std::vector<size_t>{0};
}

}  // namespace

bool Miss::NearerThan(const Miss& other) const {
  return std::tie(conditions_passed, vars_bound) >
         std::tie(other.conditions_passed, other.vars_bound);
}

Matcher::Matcher(Match& match, std::optional<Miss>& nearest_miss)
    : match_(match),
      rule_(match.rule_.definition()),
      nearest_miss_(nearest_miss),
      runs_(rule_.lists.empty() ? 0 : rule_.patterns.size()),
      steps_(rule_.chains.empty() ? 0 : rule_.patterns.size()) {}

bool Matcher::Search(const Rule::Definition::Root& root) {
  Value* result = match_.root().output();
  for (const Var alias : root.aliases) match_.bindings_[alias.index] = result;
  const Goal goal = {root.node, result, nullptr};
  return Solve(&goal);
}

void Matcher::ExplainChains(const Rule::Definition::Root& root) {
  if (refused_ || rule_.chains.empty()) return;
  may_stray_ = true;
  Search(root);
}

bool Matcher::Spend(size_t work) {
  if (work_ > kMaxWork) return false;
  work_ += work;
  if (work_ <= kMaxWork) return true;
  return !may_stray_ &&
         Refuse(Rule::kSearchLimit, Verdict::No("the pattern could lie here in too many ways"), 0);
}

// Fusing across a graph's border would move work into a loop or a branch.
bool Matcher::Reaches(const Pattern& pattern, const Node& node) const {
  return (pattern.shared || &node.graph() == &match_.root().graph()) &&
         (rule_.matches_disputed || !IsDisputed(node));
}

bool Matcher::Admits(const Pattern& pattern, const Node& node) const {
  return pattern.ops.Accepts(node.op()) && Reaches(pattern, node);
}

// The operands before any Rest.
size_t Matcher::CountListed(const Pattern& pattern) const {
  const size_t count = pattern.children.size();
  const bool open_ended =
      count > 0 && PatternOf(pattern.children.back()).kind == Pattern::Kind::kRest;
  return open_ended ? count - 1 : count;
}

bool Matcher::Solve(const Goal* goal) {
  if (!Spend(1)) return false;
  if (!goal) return SolveResults();
  if (PatternOf(goal->var).IsList()) return SolveList(PatternOf(goal->var), *goal);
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
    case Pattern::Kind::kChain:
      return SolveChain(pattern, goal, goal.value);
    case Pattern::Kind::kList:
    case Pattern::Kind::kEach:
    case Pattern::Kind::kOutputs:
      break;
  }
  return false;
}

bool Matcher::SolveNode(const Pattern& pattern, const Node& node, const Goal* rest) {
  if (!Admits(pattern, node)) return false;
  const size_t listed = CountListed(pattern);
  if (!runs_.empty() &&
      llvm::any_of(pattern.children, [&](Var child) { return PatternOf(child).IsList(); })) {
    return !llvm::is_contained(node.inputs(), nullptr) &&
           SolveRuns(pattern, listed, node.inputs(), rest);
  }
  if (node.inputs().size() > listed && listed == pattern.children.size()) return false;
  if (SolveOperands(pattern, node, listed, /*swapped=*/false, rest)) return true;
  return listed > 0 && CanSwap(node) &&
         SolveOperands(pattern, node, listed, /*swapped=*/true, rest);
}

// Puts the first `count` operands in front of `rest`, so that they are matched in order.
bool Matcher::SolveOperands(const Pattern& pattern, const Node& node, size_t count, bool swapped,
                            const Goal* rest) {
  if (count == 0) return Solve(rest);
  const size_t last = count - 1;
  const Goal goal = {pattern.children[last], OperandOf(node, last, swapped), rest};
  return SolveOperands(pattern, node, last, swapped, &goal);
}

// Shares `operands` among the pattern's first `count`. A list of any values takes as few as will
// do, and so leaves the most to a list that says what its values are.
bool Matcher::SolveRuns(const Pattern& pattern, size_t count, Run operands, const Goal* rest) {
  if (count == 0) return operands.empty() && Solve(rest);
  const Var var = pattern.children[count - 1];
  const auto take = [&](size_t length) {
    const Goal goal = {var, length > 0 ? operands.back() : nullptr, rest, operands.last(length)};
    return SolveRuns(pattern, count - 1, operands.first(operands.size() - length), &goal);
  };
  if (!PatternOf(var).IsList()) return !operands.empty() && take(1);
  const size_t singles = llvm::count_if(std::span(pattern.children).first(count),
                                        [&](Var child) { return !PatternOf(child).IsList(); });
  if (singles > operands.size()) return false;
  const size_t most = operands.size() - singles;
  if (singles == count - 1) return take(most);
  for (size_t i = 0; i <= most && Spend(1); ++i) {
    if (take(PatternOf(var).kind == Pattern::Kind::kList ? i : most - i)) return true;
  }
  return false;
}

bool Matcher::SolveList(const Pattern& pattern, const Goal& goal) {
  std::optional<Run>& bound = runs_[goal.var.index];
  if (bound) return std::ranges::equal(*bound, goal.run) && Solve(goal.rest);
  bound = goal.run;
  if (pattern.kind == Pattern::Kind::kList) {
    if (Solve(goal.rest)) return true;
  } else if (const Node* first = goal.run.empty() ? nullptr : goal.run[0]->producer()) {
    if (pattern.kind == Pattern::Kind::kEach) {
      if (SolveEach(pattern, goal)) return true;
    } else if (std::ranges::equal(goal.run, first->outputs())) {
      const Goal node = {pattern.children[0], first->output(), goal.rest};
      if (Solve(&node)) return true;
    }
  }
  bound.reset();
  return false;
}

bool Matcher::SolveEach(const Pattern& pattern, const Goal& goal) {
  const size_t listed = CountListed(pattern);
  for (const Value* value : goal.run) {
    const Node* node = value->producer();
    if (!Spend(1) || !node || value->index() != 0 || !Admits(pattern, *node)) return false;
    if (node->inputs().size() > listed && listed == pattern.children.size()) return false;
  }
  return SolveColumns(pattern, goal, /*swapped=*/false) ||
         (CanSwap(*goal.run[0]->producer()) && SolveColumns(pattern, goal, /*swapped=*/true));
}

// Matches each operand for all the nodes at once. A node whose operands commute is turned as the
// first is, unless the other way puts an operand that they have in common in its place.
bool Matcher::SolveColumns(const Pattern& pattern, const Goal& goal, bool swapped) {
  std::vector<Values> columns(CountListed(pattern));
  const auto fits = [&](const Node& node, bool swap) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Value* operand = OperandOf(node, i, swap);
      const bool is_list = PatternOf(pattern.children[i]).IsList();
      if (is_list ? !operand : !columns[i].empty() && !AreSame(operand, columns[i][0]))
        return false;
    }
    return true;
  };
  for (const Value* value : goal.run) {
    const Node& node = *value->producer();
    bool swap = swapped && CanSwap(node);
    if (!fits(node, swap)) {
      swap = !swap;
      if (!CanSwap(node) || !fits(node, swap)) return false;
    }
    for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(OperandOf(node, i, swap));
  }
  std::vector<Goal> goals(columns.size());
  const Goal* next = goal.rest;
  for (size_t i = columns.size(); i-- > 0;) {
    goals[i] = {pattern.children[i], columns[i][0], next, columns[i]};
    next = &goals[i];
  }
  return Solve(next);
}

// Follows the chain back from `value`, as far as it goes before trying to end it.
bool Matcher::SolveChain(const Pattern& pattern, const Goal& goal, Value* value) {
  if (!value || !Spend(1)) return false;
  std::vector<ChainStep>& steps = steps_[goal.var.index];
  Node* node = value->index() == 0 ? value->producer() : nullptr;
  if (node && steps.size() < pattern.most && node->bodies().empty() && Reaches(pattern, *node)) {
    const auto enter = [&](size_t operand) {
      steps.push_back({node, operand});
      if (SolveChain(pattern, goal, node->input(operand))) return true;
      steps.pop_back();
      return false;
    };
    const std::vector<size_t> entrances =
        pattern.ops.Accepts(node->op()) ? EntrancesOf(pattern, *node) : std::vector<size_t>();
    if (llvm::any_of(entrances, enter)) return true;
    if (may_stray_ && !stray_ && !rule_.StepsCondition(goal.var).empty()) {
      stray_ = {goal.var, steps.size()};
      for (size_t operand = 0; operand < kStrayEntrances; ++operand) {
        if (!llvm::is_contained(entrances, operand)) enter(operand);
      }
      stray_.reset();
    }
  }
  const Goal source = {pattern.children[0], value, goal.rest};
  return steps.size() >= pattern.least && Solve(&source);
}

// Results that do not feed the root are found forwards, from what they share with the rest.
bool Matcher::SolveResults() {
  bool all_bound = true;
  for (const Var result : rule_.results) {
    if (match_.Has(result)) continue;
    all_bound = false;
    std::vector<bool> seen(rule_.patterns.size());
    const std::optional<Values> candidates = Candidates(result, seen);
    if (!candidates) continue;
    return llvm::any_of(*candidates, [&](Value* candidate) {
      const Goal goal = {result, candidate, nullptr};
      return Solve(&goal);
    });
  }
  llvm::SmallPtrSet<const Value*, 8> distinct;
  const auto is_apart = [&](Var result) {
    const Node& node = match_.node(result);
    return &node != &match_.root() && &node.graph() == &match_.root().graph() &&
           distinct.insert(match_[result]).second;
  };
  return all_bound && llvm::all_of(rule_.results, is_apart) && Accept();
}

// The values that `var` might bind, or that a list might start with. Empty if nothing under it is
// bound yet.
std::optional<Values> Matcher::Candidates(Var var, std::vector<bool>& seen) {
  const Pattern& pattern = PatternOf(var);
  if (match_.Has(var)) return Values{match_[var]};
  if (const auto run = pattern.IsList() ? runs_[var.index] : std::nullopt)
    return run->empty() ? std::nullopt : std::optional(Values{run->front()});
  if (seen[var.index]) return std::nullopt;
  std::optional<Values> found;
  for (const Var child : pattern.children) {
    const std::optional<Values> below = Candidates(child, seen);
    if (pattern.kind == Pattern::Kind::kAnyOf) {
      if (below) llvm::append_range(found ? *found : found.emplace(), *below);
    } else if (below && pattern.BindsNodes()) {
      return ResultsOfReaders(pattern, *below);
    } else if (below) {
      found.emplace();
      for (const Value* first : *below) {
        if (Value* result = first->producer()->output(pattern.output_index))
          found->push_back(result);
      }
    }
  }
  seen[var.index] = !found;
  return found;
}

// For a chain, also of their readers, and `values` themselves.
Values Matcher::ResultsOfReaders(const Pattern& pattern, Run values) {
  const bool is_chain = pattern.kind == Pattern::Kind::kChain;
  llvm::SetVector<Value*, Values> results;
  if (is_chain) results.insert(values.begin(), values.end());
  Values front(values.begin(), values.end());
  for (size_t step = 0; step < (is_chain ? pattern.most : 1); ++step) {
    for (const Value* value : std::exchange(front, {})) {
      if (!Spend(value->use_count())) return {};
      for (const Use& use : value->uses()) {
        Value* result = use.user().output();
        if (result && Admits(pattern, use.user()) && results.insert(result))
          front.push_back(result);
      }
    }
  }
  return results.takeVector();
}

bool Matcher::Accept() {
  if (may_stray_ && !stray_) return false;
  match_.derived_.assign(rule_.derivations.size(), nullptr);
  for (const Var list : rule_.lists) {
    const Run run = runs_[list.index].value_or(Run());
    if (!Spend(run.size())) return false;
    match_.derived_[PatternOf(list).derivation] = std::make_shared<Values>(run.begin(), run.end());
  }
  for (const Var chain : rule_.chains) {
    const std::vector<ChainStep>& steps = steps_[chain.index];
    match_.derived_[PatternOf(chain).derivation] =
        std::make_shared<std::vector<ChainStep>>(steps.rbegin(), steps.rend());
  }
  for (const Condition& guard : rule_.guards) {
    if (!guard(match_)) return false;
  }
  if (stray_) return RefuseStray();
  size_t passed = 0;
  for (const auto& [name, holds] : rule_.conditions) {
    if (const Verdict verdict = holds(match_); !verdict) return Refuse(name, verdict, passed);
    ++passed;
  }
  const Footprint footprint(match_, rule_);
  if (const Verdict verdict = footprint.NoOutsideUse(); !verdict)
    return Refuse(Rule::kNoOutsideUse, verdict, passed);
  if (rule_.results.empty()) return true;
  const Verdict verdict = footprint.NoCycle(site_);
  return verdict || Refuse(Rule::kNoCycle, verdict, passed + 1);
}

bool Matcher::RefuseStray() {
  const auto [chain, position] = stray_.value_or(Stray());
  const OpNames& ops = PatternOf(chain).ops;
  const std::vector<ChainStep>& steps = steps_[chain.index];
  const auto [node, operand] = steps[position];
  const std::string fault = ops.Accepts(node->op()) ? Format("takes it as operand {}", operand)
                            : !ops.traits.empty()   ? "is of another kind"
                                                    : Format("is not one of {}", Join(ops.ids));
  const std::string reason = Format("step {} of {}, {}, {}", steps.size() - position, steps.size(),
                                    Describe(*node), fault);
  return Refuse(rule_.StepsCondition(chain), Verdict::No(reason), 0);
}

bool Matcher::Refuse(std::string_view condition, const Verdict& verdict, size_t conditions_passed) {
  refused_ = true;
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
