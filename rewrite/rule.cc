#include "rewrite/rule.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "rewrite/rule_definition.h"
#include "support/make_error.h"

namespace tenon {

std::string_view ToString(Numerics numerics) {
  if (numerics == Numerics::kExact) return "exact";
  return numerics == Numerics::kReassociates ? "reassociating" : "approximate";
}

OpNames::OpNames(const char* op) : ids{op} {}
OpNames::OpNames(std::string_view op) : ids{std::string(op)} {}
OpNames::OpNames(std::initializer_list<const char*> ops) : ids(ops.begin(), ops.end()) {}
OpNames::OpNames(std::vector<std::string> ops) : ids(std::move(ops)) {}
OpNames::OpNames(Trait trait) : traits{trait} {}

OpNames OpNames::Any() {
  OpNames ops = std::vector<std::string>();
  ops.accepts_any = true;
  return ops;
}

bool OpNames::Accepts(const Operator& op) const {
  return accepts_any || std::find(ids.begin(), ids.end(), op.id) != ids.end() ||
         std::any_of(traits.begin(), traits.end(),
                     [&](Trait trait) { return static_cast<const OpDef&>(op).Has(trait); });
}

Match::Match(const Rule& rule, Node& root, const Target& target, const Evaluator& evaluator,
             Facts& facts)
    : rule_(rule),
      root_(root),
      target_(target),
      evaluator_(evaluator),
      facts_(facts),
      bindings_(rule.definition().patterns.size()) {}

Match::~Match() = default;

Node& Match::node(Var var) const {
  TENON_CHECK(Has(var) && (*this)[var]->producer());
  return *(*this)[var]->producer();
}

const Tensor& Match::Constant(Var var) const {
  TENON_CHECK(Has(var) && (*this)[var]->constant());
  return *(*this)[var]->constant();
}

const std::string& Match::Name(Var var) const {
  return rule_.definition().patterns[var.index].name;
}

const void* Match::Derive(size_t index) const {
  derived_.resize(rule_.definition().derivations.size());
  if (!derived_[index]) derived_[index] = rule_.definition().derivations[index](*this);
  return derived_[index].get();
}

Var Rule::Definition::Add(Pattern pattern) {
  patterns.push_back(std::move(pattern));
  return {patterns.size() - 1};
}

void Rule::Definition::AddRoots(Var var, std::vector<Var> aliases) {
  const Pattern& pattern = patterns[var.index];
  if (pattern.kind == Pattern::Kind::kNode) return roots.push_back({var, std::move(aliases)});
  if (pattern.kind != Pattern::Kind::kAnyOf)
    throw InvalidArgument("rule '{}': a root must be a node", name);
  aliases.push_back(var);
  for (const Var alternative : pattern.children) AddRoots(alternative, aliases);
}

Rule::Rule(std::string name, Numerics numerics)
    : definition_(std::make_unique<Definition>(std::move(name), numerics)) {}
Rule::Rule(const Rule& other) : definition_(std::make_unique<Definition>(*other.definition_)) {}
Rule::Rule(Rule&& other) noexcept = default;
Rule& Rule::operator=(const Rule& other) { return *this = Rule(other); }
Rule& Rule::operator=(Rule&& other) noexcept = default;
Rule::~Rule() = default;

Var Rule::Value(std::string name) {
  return definition_->Add({Pattern::Kind::kValue, std::move(name)});
}

Var Rule::OptionalValue(std::string name) {
  return definition_->Add({Pattern::Kind::kOptionalValue, std::move(name)});
}

Var Rule::Rest() { return definition_->Add({Pattern::Kind::kRest}); }

NodeVar Rule::Node(OpNames ops, std::vector<Var> operands) {
  std::string name =
      ops.ids.size() == 1 ? Format("the {}'s result", ops.ids[0]) : "the node's result";
  return {definition_->Add(
      {Pattern::Kind::kNode, std::move(name), std::move(operands), std::move(ops)})};
}

NodeVar Rule::Root(OpNames ops, std::vector<Var> operands) {
  return {Root(Node(std::move(ops), std::move(operands)))};
}

Var Rule::Root(Var var) {
  definition_->AddRoots(var, {});
  return var;
}

Var Rule::Output(NodeVar node, size_t index) {
  return definition_->Add({.kind = Pattern::Kind::kOutput,
                           .name = Format("result {}", index),
                           .children = {node},
                           .output_index = index});
}

Var Rule::AnyOf(std::vector<Var> alternatives) {
  TENON_CHECK(!alternatives.empty());
  std::string name = definition_->patterns[alternatives.back().index].name;
  return definition_->Add({Pattern::Kind::kAnyOf, std::move(name), std::move(alternatives)});
}

NodeVar Rule::Shared(NodeVar node) {
  definition_->patterns[node.index].shared = true;
  return node;
}

size_t Rule::AddDerivation(std::function<std::shared_ptr<const void>(const Match&)> compute) {
  definition_->derivations.push_back(std::move(compute));
  return definition_->derivations.size() - 1;
}

void Rule::Where(Condition guard) { definition_->guards.push_back(std::move(guard)); }

void Rule::Require(std::string name, Condition condition) {
  definition_->conditions.push_back({std::move(name), std::move(condition)});
}

void Rule::Rehearse(const std::vector<std::string>& conditions,
                    std::function<void(const Match&, Rehearsal&)> trial) {
  const auto outcome = Derive([run = std::move(trial)](const Match& m) -> std::optional<Refusal> {
    try {
      Rehearsal rehearsal(m.model());
      run(m, rehearsal);
      return std::nullopt;
    } catch (const Refusal& refusal) {
      return refusal;
    }
  });
  for (const std::string& condition : conditions) {
    const bool is_last = &condition == &conditions.back();
    Require(condition, [=](const Match& m) -> Verdict {
      const std::optional<Refusal>& refusal = m[outcome];
      if (refusal && (is_last || refusal->condition == condition))
        return Verdict::No(refusal->reason);
      return true;
    });
  }
}

void Rule::Replace(Replacement replacement) { definition_->replacement = std::move(replacement); }

void Rule::IgnoreMagnifiers() { definition_->heeds_magnifiers = false; }

void Rule::MatchDisputed() { definition_->matches_disputed = true; }

const std::string& Rule::name() const { return definition_->name; }

Numerics Rule::numerics() const { return definition_->numerics; }

std::vector<std::string> Rule::ConditionNames() const {
  std::vector<std::string> names;
  for (const NamedCondition& condition : definition_->conditions) names.push_back(condition.name);
  const std::vector<Pattern>& patterns = definition_->patterns;
  const auto private_node = [&](Var var) {
    return patterns[var.index].kind == Pattern::Kind::kNode && !patterns[var.index].shared;
  };
  // Whether some operand can be a node that must not be read from outside.
  std::vector<bool> reaches_private(patterns.size());
  bool has_inner_node = false;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const bool below = std::any_of(patterns[i].children.begin(), patterns[i].children.end(),
                                   [&](Var child) { return reaches_private[child.index]; });
    reaches_private[i] = private_node({i}) || (below && patterns[i].kind != Pattern::Kind::kNode);
    has_inner_node |= below && private_node({i});
  }
  if (has_inner_node) names.emplace_back(kNoOutsideUse);
  if (definition_->heeds_magnifiers) names.emplace_back(kNotMagnified);
  return names;
}

}  // namespace tenon
