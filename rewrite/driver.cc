#include "rewrite/driver.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "facts/sensitivity.h"
#include "ir/walk.h"
#include "rewrite/matcher.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Rules that make more rewrites than this allows are taken to be undoing one another.
constexpr uint64_t kRewritesPerNode = 20;
constexpr uint64_t kSpareRewrites = 1000;

// Sweeps the graph in order, following up each rewrite at once, until no rule fits anywhere.
class Driver {
 public:
  Driver(const Rules& rules, Rewriter& rewriter, const Target& target, const Evaluator& evaluator,
         Facts& facts)
      : rules_(rules), rewriter_(rewriter), target_(target), evaluator_(evaluator), facts_(facts) {}

  void Run(const MissHandler& on_miss) {
    explains_ = static_cast<bool>(on_miss);
    while (VisitUntilChange(rewriter_.model().graph())) Sweep();
    if (!on_miss) return;
    for (const auto& [node, miss] : misses_) on_miss(*node, miss.condition, miss.detail);
  }

 private:
  struct Candidate {
    const Rule* rule;
    const Rule::Definition::Root* root;
  };

  // Most sweeps find nothing, and need no worklist.
  bool VisitUntilChange(const Graph& graph) {
    for (Node& node : graph.nodes()) {
      for (const std::unique_ptr<Graph>& body : node.bodies()) {
        if (VisitUntilChange(*body)) return true;
      }
      if (Visit(node)) return true;
    }
    return false;
  }

  void Sweep() {
    std::vector<Node*> stack = AllNodes(rewriter_.model().graph());
    limit_ = std::min(limit_, rewriter_.count() + kRewritesPerNode * stack.size() + kSpareRewrites);
    std::reverse(stack.begin(), stack.end());
    // A node that is waiting anyway keeps its place, so one with many operands is visited once.
    llvm::DenseSet<Node*> waiting(stack.begin(), stack.end());
    while (!stack.empty()) {
      Node& node = *stack.back();
      stack.pop_back();
      waiting.erase(&node);
      if (node.erased() || !Visit(node)) continue;
      const std::vector<Node*>& touched = rewriter_.touched();
      for (auto next = touched.rbegin(); next != touched.rend(); ++next) {
        if (waiting.insert(*next).second) stack.push_back(*next);
      }
    }
    misses_.clear();
    // The rewrites may have taken magnifiers away.
    sensitivity_.reset();
  }

  bool Visit(Node& node) {
    rewriter_.Refresh(node);
    if (!node.output()) return false;
    std::optional<Miss> miss;
    for (const auto& [rule, root] : CandidatesFor(node.op())) {
      try {
        Match match(*rule, node, target_, evaluator_, facts_);
        Matcher matcher(match, miss);
        if (!matcher.Search(*root)) {
          if (explains_) matcher.ExplainChains(*root);
          continue;
        }
        const Verdict verdict = NotMagnified(*rule, match);
        if (verdict) return Apply(*rule, match, matcher.site());
        miss = {std::string(Rule::kNotMagnified), verdict.reason(), /*conditions_passed=*/SIZE_MAX};
      } catch (const Error& error) {
        throw error.At(Format("rule '{}' at {}", rule->name(), Describe(node)));
      }
    }
    if (miss) misses_.emplace_back(&node, *std::move(miss));
    return false;
  }

  Verdict NotMagnified(const Rule& rule, const Match& match) {
    if (!rule.definition().heeds_magnifiers) return true;
    if (!sensitivity_) sensitivity_.emplace(rewriter_.model().graph());
    for (const Var result : rule.definition().results) {
      if (Verdict verdict = sensitivity_->Tolerates(match.node(result)); !verdict) return verdict;
    }
    return sensitivity_->Tolerates(match.root());
  }

  bool Apply(const Rule& rule, const Match& match, const Site& site) {
    if (rewriter_.count() >= limit_) {
      throw ExecutionTimeout("it never settles: it still matches after {} rewrites",
                             rewriter_.count())
          .WithHint("Its replacement, or another rule's, makes its own pattern again.");
    }
    if (!rule.definition().replacement) throw PreconditionNotMet("it has no replacement");
    const uint64_t first_new_id = rewriter_.model().next_node_id();
    if (!rewriter_.Rewrite(match.root(), [&] { Replace(rule.definition(), match, site); }))
      return false;
    for (const Node* node : rewriter_.touched()) {
      if (sensitivity_ && node->id() >= first_new_id) sensitivity_->Inherit(*node, match.root());
    }
    return true;
  }

  void Replace(const Rule::Definition& rule, const Match& match, const Site& site) {
    if (site.last) {
      Node& next = site.last->next() ? *site.last->next() : site.last->graph().returns();
      for (Node* reader : site.early_readers) rewriter_.MoveBefore(*reader, next);
      rewriter_.SetInsertionPoint(*site.last);
    }
    Values values = rule.replacement(match, rewriter_).values;
    const size_t count = rule.results.size();
    const Values others(values.end() - std::min(count, values.size()), values.end());
    if (others.size() < count || llvm::is_contained(others, nullptr))
      throw InvalidArgument("its replacement must end with a value for each Result");
    values.resize(values.size() - count);
    rewriter_.ReplaceResults(match.root(), values);
    for (size_t i = 0; i < count; ++i)
      rewriter_.ReplaceAllUses(*match[rule.results[i]], *others[i]);
  }

  const std::vector<Candidate>& CandidatesFor(const Operator& op) {
    const auto [entry, is_new] = candidates_.try_emplace(&op);
    if (!is_new) return entry->second;
    for (const Rule& rule : rules_) {
      for (const Rule::Definition::Root& root : rule.definition().roots) {
        if (rule.definition().patterns[root.node.index].ops.Accepts(op))
          entry->second.push_back({&rule, &root});
      }
    }
    return entry->second;
  }

  const Rules& rules_;
  Rewriter& rewriter_;
  const Target& target_;
  const Evaluator& evaluator_;
  Facts& facts_;
  llvm::DenseMap<const Operator*, std::vector<Candidate>> candidates_;
  std::vector<std::pair<const Node*, Miss>> misses_;
  // Worked out when a rule that reassociates first matches.
  std::optional<Sensitivity> sensitivity_;
  uint64_t limit_ = UINT64_MAX;
  bool explains_ = false;
};

}  // namespace

void ApplyRules(const Rules& rules, Rewriter& rewriter, const Target& target,
                const Evaluator& evaluator, Facts& facts, const MissHandler& on_miss) {
  Driver(rules, rewriter, target, evaluator, facts).Run(on_miss);
}

}  // namespace tenon
