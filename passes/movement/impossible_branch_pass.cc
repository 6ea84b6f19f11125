// PyTorch exports `squeeze(axis)` of a dynamic size as an If whose branches differ in rank, which
// leaves every later shape unknown. Often the nodes that follow accept only one of the two ranks.
// A run that takes the other branch then fails, so every run that has a result takes this one.
#include <llvm/ADT/DenseMap.h>

#include <algorithm>
#include <deque>

#include "ops/infer.h"
#include "passes/movement/passes.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// Operands looked at for one branch, which keeps the pass linear.
constexpr int64_t kBudget = 1024;

// Types the nodes after an If as they would be if it took one branch.
class Supposition {
 public:
  Supposition(const Node& choice, const Graph& branch) : choice_(choice) {
    for (const Value* result : choice.outputs()) {
      Suppose(*result, branch.outputs()[result->index()]->type());
    }
  }

  bool LeadsToFailure() { return Fails(choice_.next()); }

 private:
  void Suppose(const Value& value, Type type) {
    supposed_[&value] = &types_.emplace_back(std::move(type));
  }

  const Type& TypeOf(const Value& value) const {
    const Type* supposed = supposed_.lookup(&value);
    return supposed ? *supposed : value.type();
  }

  // Whether `node`, or one after it, surely fails.
  bool Fails(const Node* node) {
    for (; node && budget_ > 0; node = node->next()) {
      budget_ -= 1 + std::ssize(node->inputs());
      if (node->Is("If") ? IfFails(*node) : NodeFails(*node)) return true;
    }
    return false;
  }

  bool IfFails(const Node& node) {
    const std::optional<Dims>& condition = TypeOf(*node.input(0)).elements;
    if (!condition || condition->size() != 1 || !condition->front().IsNumber()) return false;
    const Graph& taken = node.body(condition->front() == 0 ? "else_branch" : "then_branch");
    if (Fails(taken.first())) return true;
    for (const Value* result : node.outputs()) {
      Suppose(*result, TypeOf(*taken.outputs()[result->index()]));
    }
    return false;
  }

  bool NodeFails(const Node& node) {
    if (!node.bodies().empty() || Has(node, Trait::kOpaque)) return false;
    std::vector<Operand> operands;
    bool is_affected = false;
    for (const Value* input : node.inputs()) {
      operands.push_back(input ? Operand{&TypeOf(*input), input->constant()} : Operand{});
      is_affected = is_affected || supposed_.contains(input);
    }
    if (!is_affected) return false;
    try {
      std::vector<Type> types = InferResults(node, operands);
      for (const Value* result : node.outputs())
        Suppose(*result, std::move(types[result->index()]));
      return false;
    } catch (const Error& error) {
      // A runtime need not run a node that nothing reads.
      return error.category() == ErrorCategory::kInvalidArgument && node.IsUsed();
    }
  }

  const Node& choice_;
  std::deque<Type> types_;
  llvm::DenseMap<const Value*, const Type*> supposed_;
  int64_t budget_ = kBudget;
};

bool BranchesDifferInRank(const Node& choice) {
  const Values& a = choice.body("then_branch").outputs();
  const Values& b = choice.body("else_branch").outputs();
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Value* x, const Value* y) {
    return x->rank() < 0 || y->rank() < 0 || x->rank() == y->rank();
  });
}

Rule OnlyPossibleBranch() {
  Rule rule("only_possible_branch", Numerics::kExact);
  rule.Root("If", {rule.Value("condition")});
  const auto possible = rule.Derive([](const Match& m) {
    std::vector<const Graph*> branches;
    for (const std::unique_ptr<Graph>& branch : m.root().bodies()) {
      if (!Supposition(m.root(), *branch).LeadsToFailure()) branches.push_back(branch.get());
    }
    return branches;
  });
  rule.Where([](const Match& m) { return BranchesDifferInRank(m.root()); });
  rule.Require("one_rank_fits", [=](const Match& m) {
    return m[possible].size() == 1
               ? Verdict(true)
               : Verdict::No("the nodes that follow do not tell the two branches' ranks apart");
  });
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Inline(*m[possible][0], {}); });
  return rule;
}

}  // namespace

PassDef ImpossibleBranchPass() {
  return PassDef("impossible_branch_pass",
                 "Replaces an If by one branch if the other's result has a rank on which a later "
                 "node would fail.")
      .Example("Gemm(If(c, then: Squeeze(x, [2]), else: x), w)", "Gemm(Squeeze(x, [2]), w)")
      .Applies({OnlyPossibleBranch()});
}

}  // namespace tenon::movement
