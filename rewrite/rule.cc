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

std::span<Value* const> Match::ValuesOf(Var var) const {
  const Pattern& pattern = rule_.definition().patterns[var.index];
  if (pattern.IsList()) return (*this)[Derived<Values>{pattern.derivation}];
  return {&bindings_[var.index], Has(var) ? size_t{1} : 0};
}

std::vector<Node*> Match::NodesOf(Var var) const {
  const Pattern& pattern = rule_.definition().patterns[var.index];
  std::vector<Node*> nodes;
  if (pattern.kind == Pattern::Kind::kChain) {
    for (const ChainStep& step : StepsOf({var})) nodes.push_back(step.node);
  } else if (pattern.BindsNodes()) {
    for (const Value* value : ValuesOf(var)) nodes.push_back(value->producer());
  }
  return nodes;
}

const std::vector<ChainStep>& Match::StepsOf(ChainVar chain) const {
  const size_t derivation = rule_.definition().patterns[chain.index].derivation;
  return (*this)[Derived<std::vector<ChainStep>>{derivation}];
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
  const Var var = {patterns.size()};
  const bool has_list = std::ranges::any_of(
      pattern.children, [&](Var child) { return patterns[child.index].IsList(); });
  const bool open_ended =
      has_list && patterns[pattern.children.back().index].kind == Pattern::Kind::kRest;
  if (has_list && pattern.kind != Pattern::Kind::kEach &&
      (pattern.kind != Pattern::Kind::kNode || open_ended)) {
    throw InvalidArgument("rule '{}': a list must be an operand of a node that has no Rest", name);
  }
  if (pattern.IsList() || pattern.kind == Pattern::Kind::kChain) {
    (pattern.IsList() ? lists : chains).push_back(var);
    pattern.derivation = derivations.size();
    derivations.emplace_back();
  }
  patterns.push_back(std::move(pattern));
  return var;
}

std::string Rule::Definition::StepsCondition(Var chain) const {
  const Pattern& pattern = patterns[chain.index];
  return patterns[pattern.children[0].index].children.empty() ? "" : pattern.name + "_steps";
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

ListVar Rule::Shared(ListVar each) { return {Var(Shared(NodeVar{Var(each)}))}; }

ChainVar Rule::Shared(ChainVar chain) { return {Var(Shared(NodeVar{Var(chain)}))}; }

ListVar Rule::List(std::string name) {
  return {definition_->Add({Pattern::Kind::kList, std::move(name)})};
}

ListVar Rule::Each(std::string name, OpNames ops, std::vector<Var> operands) {
  return {definition_->Add(
      {Pattern::Kind::kEach, std::move(name), std::move(operands), std::move(ops)})};
}

ListVar Rule::Outputs(std::string name, NodeVar node) {
  return {definition_->Add({Pattern::Kind::kOutputs, std::move(name), {node}})};
}

ChainVar Rule::Chain(std::string name, Var source, ChainSpec spec) {
  return {definition_->Add({.kind = Pattern::Kind::kChain,
                            .name = std::move(name),
                            .children = {source},
                            .ops = std::move(spec.ops),
                            .least = spec.least,
                            .most = spec.most,
                            .entrances = std::move(spec.entrances)})};
}

Var Rule::Result(Var var) {
  const Pattern::Kind kind = definition_->patterns[var.index].kind;
  if (kind != Pattern::Kind::kNode && kind != Pattern::Kind::kOutput)
    throw InvalidArgument("rule '{}': a Result must come from Node or Output", name());
  definition_->results.push_back(var);
  return var;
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
  for (const Var chain : definition_->chains) {
    if (std::string name = definition_->StepsCondition(chain); !name.empty())
      names.push_back(std::move(name));
  }
  for (const NamedCondition& condition : definition_->conditions) names.push_back(condition.name);
  const std::vector<Pattern>& patterns = definition_->patterns;
  const auto private_node = [&](Var var) {
    return patterns[var.index].BindsNodes() && !patterns[var.index].shared;
  };
  // Whether some operand can be a node that must not be read from outside.
  std::vector<bool> reaches_private(patterns.size());
  bool has_inner_node = false;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const bool below = std::any_of(patterns[i].children.begin(), patterns[i].children.end(),
                                   [&](Var child) { return reaches_private[child.index]; });
    reaches_private[i] = private_node({i}) || (below && !patterns[i].BindsNodes());
    has_inner_node |= below && private_node({i});
  }
  const bool has_results = !definition_->results.empty();
  if (has_inner_node || has_results) names.emplace_back(kNoOutsideUse);
  if (has_results) names.emplace_back(kNoCycle);
  if (definition_->heeds_magnifiers) names.emplace_back(kNotMagnified);
  return names;
}

}  // namespace tenon
