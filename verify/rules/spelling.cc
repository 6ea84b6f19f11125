#include "verify/rules/spelling.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <map>

#include "rewrite/rule_definition.h"
#include "support/make_error.h"

namespace tenon::rule_testing {
namespace {

using Kind = Pattern::Kind;
using Names = std::vector<std::string>;

// How many nodes in a row may lead to an operand that the pattern leaves open.
constexpr int kMostDepth = 2;
constexpr size_t kLongestList = 3;

std::vector<const OpDef*> Accepted(const OpNames& names, const OpRegistry& ops) {
  std::vector<const OpDef*> defs;
  for (const OpDef* def : ops.All()) {
    // An operator that is held over from an old opset has no spelling of its own.
    const bool is_current = def->id.find('@') == std::string::npos;
    if (names.Accepts(*def) && is_current && !def->body_rule()) defs.push_back(def);
  }
  return defs;
}

// "the mean's factor" is "factor".
std::string LastWord(const std::string& name) { return name.substr(name.rfind(' ') + 1); }

}  // namespace

class Speller::Draft {
 public:
  Draft(const Speller& speller, Choices& choices)
      : speller_(speller), rule_(speller.rule_.definition()), choices_(choices) {}

  WrittenFunction Build() {
    const Var root = choices_.Among("root", rule_.roots).node;
    const std::string result = Spell(root)[0];
    match_.outputs = results_.at(root.index);
    if (choices_.OneIn("only the first result is read", 2)) match_.outputs.resize(1);
    const std::vector<const OpDef*>& neighbours = speller_.neighbours_;
    if (!neighbours.empty() && choices_.OneIn("has a reader", 4)) {
      match_.outputs[0] = AddNode("reader", *choices_.Among("reader op", neighbours), {result},
                                  true, kMostDepth)[0];
    }
    for (const Var other : rule_.results) match_.outputs.push_back(Spell(other)[0]);
    if (choices_.OneIn("an inner value is read", 6)) {
      const std::string inner = choices_.Among("inner value", match_.nodes).outputs[0];
      if (!llvm::is_contained(match_.outputs, inner)) match_.outputs.push_back(inner);
    }
    return std::move(match_);
  }

 private:
  // The values that `var` binds. A list gets `length` of them, if that is given.
  Names Spell(Var var, size_t length = 0) {
    if (const auto known = spelt_.find(var.index); known != spelt_.end()) return known->second;
    return spelt_[var.index] = SpellAfresh(var, length);
  }

  Names SpellAfresh(Var var, size_t length) {
    const Pattern& pattern = rule_.patterns[var.index];
    const std::string& name = speller_.names_[var.index];
    if (pattern.IsList() && length == 0)
      length = 1 + choices_.Below(name + " length", kLongestList);
    Names values;
    switch (pattern.kind) {
      case Kind::kOptionalValue:
        if (choices_.Below(name + " given", 3) == 0) return {""};
        [[fallthrough]];
      case Kind::kValue: {
        const Demand& demand = speller_.demands_[var.index];
        return {demand.is_constant || demand.is_splat ? name : Operand(name, pattern.name, 0)};
      }
      case Kind::kRest:
        break;
      case Kind::kList:
        while (values.size() < length) values.push_back(Format("{}{}", name, values.size()));
        break;
      case Kind::kAnyOf:
        return Spell(choices_.Among(name + " alternative", pattern.children));
      case Kind::kNode:
        return {(results_[var.index] = SpellNode(var, name, 0, 0))[0]};
      case Kind::kEach:
        for (size_t i = 0; i < length; ++i)
          values.push_back(SpellNode(var, Format("{}{}", name, i), length, i)[0]);
        break;
      case Kind::kOutput:
      case Kind::kOutputs:
        Spell(pattern.children[0]);
        values = results_.at(pattern.children[0].index);
        return pattern.IsList() ? values : Names{values.at(pattern.output_index)};
      case Kind::kChain:
        values = Spell(pattern.children[0]);
        length = std::min(pattern.most, pattern.least + choices_.Below(name + " steps", 3));
        for (size_t i = 0; i < length; ++i) {
          const std::string step = Format("{}_{}", name, i);
          values = {AddNode(step, Choose(step, var), values, true, kMostDepth)[0]};
        }
    }
    return values;
  }

  const OpDef& Choose(const std::string& name, Var var) {
    const std::vector<const OpDef*>& defs = speller_.operators_[var.index];
    if (defs.empty()) throw Unimplemented("no node with a nested graph is made");
    return *choices_.Among(name + " op", defs);
  }

  // With a `length`, it is node `index` of so many, and takes that value of each list.
  Names SpellNode(Var var, const std::string& name, size_t length, size_t index) {
    const OpDef& def = Choose(speller_.names_[var.index], var);
    Names operands;
    bool has_rest = false;
    for (const Var child : rule_.patterns[var.index].children) {
      const Names values = Spell(child, length);
      has_rest = rule_.patterns[child.index].kind == Kind::kRest;
      if (length > 0 && rule_.patterns[child.index].IsList()) {
        operands.push_back(values[index % values.size()]);
      } else {
        llvm::append_range(operands, values);
      }
    }
    size_t results = 0;
    for (const Pattern& other : rule_.patterns) {
      if (other.kind == Kind::kOutput && other.children[0].index == var.index)
        results = std::max(results, other.output_index + 1);
    }
    return AddNode(name, def, std::move(operands), has_rest, 0, results,
                   speller_.demands_[var.index].attributes);
  }

  // Returns its results, of which the first is `name`.
  Names AddNode(const std::string& name, const OpDef& def, Names operands, bool has_rest, int depth,
                size_t least_results = 0, const Attributes& attributes = {}) {
    const size_t count = Count(name + " operands", def.input_count(), operands.size());
    for (size_t i = operands.size(); has_rest && i < count; ++i) {
      const bool may_lack = i >= def.input_count().min && def.input_count().max != kVariadic;
      const std::string operand = Format("{}_{}", name, i);
      operands.push_back(may_lack && choices_.OneIn(operand + " is left out", 6)
                             ? ""
                             : Operand(operand, Format("operand {}", i), depth));
    }
    while (!operands.empty() && operands.back().empty()) operands.pop_back();
    if (def.Has(Trait::kCommutative) && operands.size() == 2 &&
        choices_.OneIn(name + " swapped", 4))
      std::swap(operands[0], operands[1]);

    WrittenNode node = {def.domain, def.name, std::move(operands), {name}, attributes};
    while (node.outputs.size() < Count(name + " results", def.output_count(), least_results))
      node.outputs.push_back(Format("{}_result{}", name, node.outputs.size()));
    const bool alike = choices_.OneIn("attributes are alike", 2);
    for (const OpDef::AttrSpec& spec : def.attribute_specs()) {
      // As in a chain, a space keeps it from being taken for a name of the rule's.
      const std::string key = (alike ? "every" : name) + " " + spec.name;
      // Most combinations of many attributes make no sense.
      const auto odds = std::max<int64_t>(2, std::ssize(def.attribute_specs()) / 2);
      if (!attributes.Find(spec.name) && (spec.required || choices_.OneIn(key + " is set", odds)))
        node.references[spec.name] = key;
    }
    return match_.nodes.emplace_back(std::move(node)).outputs;
  }

  size_t Count(const std::string& key, OpDef::Count count, size_t least) {
    least = std::max(least, count.min);
    const size_t most = count.max == kVariadic ? least + kLongestList - 1 : count.max;
    return least + choices_.Below(key, static_cast<int64_t>(std::max(most, least) - least + 1));
  }

  // A new leaf, an earlier one, or the result of a neighbour. Operands of one `role`, such as the
  // axes of two reductions, are often the same.
  std::string Operand(const std::string& name, const std::string& role, int depth) {
    const auto [peer, is_first] = by_role_.try_emplace(role, name);
    if (!is_first && choices_.OneIn("has peers", 2) && choices_.OneIn(name + " is its peer", 2))
      return peer->second;
    if (!leaves_.empty() && choices_.OneIn("has aliases", 4) &&
        choices_.OneIn(name + " is another", 4))
      return choices_.Among(name + " other", leaves_);
    const std::vector<const OpDef*>& neighbours = speller_.neighbours_;
    if (depth < kMostDepth && !neighbours.empty() && choices_.OneIn("has neighbours", 2) &&
        choices_.OneIn(name + " is computed", role == "operand 0" || leaves_.empty() ? 2 : 5)) {
      if (is_first) by_role_.erase(peer);
      return AddNode(name, *choices_.Among(name + " op", neighbours), {}, true, depth + 1)[0];
    }
    return leaves_.emplace_back(name);
  }

  const Speller& speller_;
  const Rule::Definition& rule_;
  Choices& choices_;
  WrittenFunction match_;
  // By Var.
  std::map<size_t, Names> spelt_;
  std::map<size_t, Names> results_;
  std::map<std::string, std::string> by_role_;
  Names leaves_;
};

Speller::Speller(const Rule& rule, const PassDef& pass, const OpRegistry& ops) : rule_(rule) {
  const Rule::Definition& definition = rule_.definition();
  for (const Pattern& pattern : definition.patterns) {
    const bool is_named = pattern.children.empty() || pattern.IsList();
    const std::string word = is_named && !pattern.name.empty() ? LastWord(pattern.name) : "t";
    const bool is_free = is_named && word != "t" && !llvm::is_contained(names_, word);
    names_.push_back(is_free ? word : Format("{}.{}", word, names_.size()));
    operators_.push_back(pattern.BindsNodes() ? Accepted(pattern.ops, ops)
                                              : std::vector<const OpDef*>());
  }

  std::vector<Condition> conditions = definition.guards;
  for (const Rule::NamedCondition& named : definition.conditions) conditions.push_back(named.holds);
  demands_.resize(names_.size());
  for (const Demand& demand : DemandsOf(AllOf(std::move(conditions)))) {
    Demand& all = demands_[demand.var.index];
    all.is_constant |= demand.is_constant;
    all.is_splat |= demand.is_splat;
    if (demand.number) all.number = demand.number;
    if (demand.rank) all.rank = demand.rank;
    if (demand.same_shape) all.same_shape = demand.same_shape;
    for (const auto& [name, value] : demand.attributes) all.attributes.Set(name, value);
  }

  Names named;
  const std::string description = pass.purpose() + " " + pass.before();
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(description, words, " ,.;()[]");
  for (const llvm::StringRef word : words) named.push_back(word.str());
  for (const Rule& sibling : pass.DefaultRules()) {
    for (const Pattern& pattern : sibling.definition().patterns)
      llvm::append_range(named, pattern.ops.ids);
  }
  neighbours_ = Accepted(std::move(named), ops);
}

Sketch Speller::Outline() const {
  Sketch sketch;
  for (size_t i = 0; i < names_.size(); ++i) {
    const Demand& demand = demands_[i];
    const auto add = [&](const char* test, const std::string& operand) {
      sketch.tests[names_[i]].emplace(test, JsonReader::Parse(operand, test));
    };
    if (demand.is_constant || demand.is_splat) add("constant", "true");
    if (demand.is_splat) sketch.splats.insert(names_[i]);
    if (demand.number && std::isfinite(*demand.number)) add("equals", Format("{}", *demand.number));
    if (demand.rank) add("rank", Format("{}", *demand.rank));
    if (demand.same_shape) add("same_shape", Format(R"("{}")", names_[demand.same_shape->index]));
  }
  return sketch;
}

WrittenFunction Speller::Spell(Choices& choices) const { return Draft(*this, choices).Build(); }

}  // namespace tenon::rule_testing
