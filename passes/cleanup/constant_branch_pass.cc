// Control flow whose course is known: an If is the branch that it takes, and a Loop that never
// starts returns what it was given.
#include <algorithm>

#include "ops/infer.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "passes/cleanup/rebuild_if.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

// A nested graph may be ill-typed as long as it does not run, but the graph around it may not.
Verdict IsWellTyped(const Node& node, const Graph& branch) {
  for (const Node& inner : branch.nodes()) {
    try {
      if (!Has(inner, Trait::kOpaque)) InferResults(inner);
    } catch (const Error& error) {
      return Verdict::No(error.summary());
    }
  }
  if (branch.outputs().size() == node.outputs().size()) return true;
  return Verdict::No(Format("it returns {} values", branch.outputs().size()));
}

// Not every opset has an Identity for a sequence, which it would need to become an output.
bool CanStandFor(const Value& result) { return result.type().IsTensor() || !result.IsOutput(); }

// Whether every runtime refuses the sizes that its type rule does. Of other operators, a runtime
// may accept more than tenon.
bool HasExactRule(const Node& node) {
  return node.IsOneOf({"Add", "Div", "Equal", "Greater", "Less", "MatMul", "Mul", "Sub", "Where"});
}

// Whether a node rejects its operands on every run of `branch`. A runtime need not run a node that
// no result depends on, so there is no verdict while the branch has one.
bool SurelyFails(const Graph& branch) {
  bool fails = false;
  for (const Node& node : branch.nodes()) {
    if (!node.IsUsed()) return false;
    if (fails || Has(node, Trait::kOpaque)) continue;
    try {
      if (HasExactRule(node)) InferResults(node, OperandsOf(node));
      fails = node.Is("If") && std::ranges::all_of(node.bodies(), [](const auto& body) {
                return SurelyFails(*body);
              });
    } catch (const Error& error) {
      fails = error.category() == ErrorCategory::kInvalidArgument;
    }
  }
  return fails;
}

// Folding may show that a branch fails, and a runtime would then refuse to load the model. Every
// run that has a result takes the other one.
Rule TakenBranch() {
  Rule rule("taken_branch", Numerics::kExact);
  const Var condition = rule.Value("condition");
  rule.Root("If", {condition});
  const auto taken = rule.Derive([=](const Match& m) -> const Graph* {
    const Graph &yes = m.root().body("then_branch"), &no = m.root().body("else_branch");
    if (WholeFill(m[condition]).IsNumber()) return WholeFill(m[condition]) == 0 ? &no : &yes;
    return SurelyFails(yes) ? &no : SurelyFails(no) ? &yes : nullptr;
  });
  rule.Where([=](const Match& m) { return m[taken] != nullptr; });
  rule.Require("well_typed_branch",
               [=](const Match& m) { return IsWellTyped(m.root(), *m[taken]); });
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Inline(*m[taken], {}); });
  return rule;
}

Rule NegatedCondition() {
  Rule rule("negated_condition", Numerics::kExact);
  const Var condition = rule.Value("condition");
  rule.Root("If", {rule.Shared(rule.Node("Not", {condition}))});
  rule.Where([](const Match& m) { return m.root().IsUsed(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return RebuildIf(rw, m.root(), m[condition], /*swapped=*/true);
  });
  return rule;
}

// The value from outside that a branch returns in place `index`; null if it makes its own.
Value* PassedThrough(const Graph& branch, size_t index) {
  if (index >= branch.outputs().size()) return nullptr;
  Value* value = branch.outputs()[index];
  while (value->graph() == &branch && value->ProducedBy("Identity"))
    value = value->producer()->input(0);
  return value->graph() == &branch ? nullptr : value;
}

// For each result, the value that both branches return there, or else the result itself.
Values CommonResults(const Match& m) {
  Values results = m.root().outputs();
  for (Value*& result : results) {
    Value* a = PassedThrough(m.root().body("then_branch"), result->index());
    const Value* b = PassedThrough(m.root().body("else_branch"), result->index());
    if (!a || !b || result->use_count() == 0 || !CanStandFor(*result)) continue;
    if (a == b || (a->constant() && b->constant() && *a->constant() == *b->constant())) result = a;
  }
  return results;
}

Rule SameInBothBranches() {
  Rule rule("same_in_both_branches", Numerics::kExact);
  rule.Root("If", {rule.Value("condition")});
  const Derived<Values> results = rule.Derive(CommonResults);
  rule.Where([=](const Match& m) { return m[results] != m.root().outputs(); });
  rule.Replace([=](const Match& m, Rewriter&) { return m[results]; });
  return rule;
}

Rule LoopThatNeverRuns() {
  Rule rule("loop_that_never_runs", Numerics::kExact);
  const Var trips = rule.OptionalValue("trip count"), condition = rule.OptionalValue("condition");
  rule.Root("Loop", {trips, condition, rule.Rest()});
  rule.Where([=](const Match& m) {
    return WholeFill(m[trips]).UpperBound() <= 0 || WholeFill(m[condition]) == 0;
  });
  rule.Require("known_empty_results", [](const Match& m) -> Verdict {
    for (const Value* result : m.root().outputs()) {
      const bool carried = m.root().input(2 + result->index()) != nullptr;
      const bool empty = result->type().FixedShape() && result->type().ElementCount() == 0;
      if (result->use_count() > 0 && !(carried ? CanStandFor(*result) : empty))
        return Verdict::No(Format("'{}' is {}", result->name(), ToString(result->type())));
    }
    return true;
  });
  rule.Replace([](const Match& m, Rewriter& rw) {
    Values results;
    for (const Value* result : m.root().outputs()) {
      Value* value = m.root().input(2 + result->index());
      if (!value && result->use_count() > 0)
        value = rw.Constant(Tensor::Zeros(result->dtype(), *result->type().FixedShape()));
      results.push_back(value);
    }
    return results;
  });
  return rule;
}

}  // namespace
}  // namespace cleanup

PassDef ConstantBranchPass() {
  return PassDef("constant_branch_pass",
                 "Replaces an If by the branch that it always takes, and removes a Loop that never "
                 "runs.")
      .Example("If(true) { Relu(x) } else { Neg(x) }", "Relu(x)")
      .Applies({cleanup::TakenBranch(), cleanup::SameInBothBranches(), cleanup::NegatedCondition(),
                cleanup::LoopThatNeverRuns()});
}

}  // namespace tenon
