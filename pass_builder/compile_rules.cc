#include "pass_builder/compile_rules.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "pass_builder/rules/make_rule.h"
#include "pass_manager/pass_registry.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using Scripts = std::vector<std::shared_ptr<const RuleScript>>;

PassDef MakePass(const Scripts& scripts, OpRegistry& ops) {
  // It borrows `ops`, which outlives it.
  const Model blank(std::shared_ptr<const OpRegistry>(std::shared_ptr<void>(), &ops));
  std::vector<std::string> conditions;
  Numerics numerics = Numerics::kExact;
  for (const auto& script : scripts) {
    const Rule rule = MakeRule(script, blank, ops);
    numerics = std::max(numerics, rule.numerics());
    for (std::string& name : rule.ConditionNames()) conditions.push_back(std::move(name));
  }
  const JsonReader& first = scripts[0]->json;
  const auto purpose = first.Find("purpose");
  const auto replace = first.Find("replace");
  return PassDef(scripts[0]->name, purpose ? purpose->String() : "A rule of the pipeline file.")
      .Example(first.At("match").String(), replace ? replace->String() : "")
      .Runs(numerics, std::move(conditions), [scripts, &ops](PassContext& context) {
        Rules rules;
        for (const auto& script : scripts) rules.push_back(MakeRule(script, context.model(), ops));
        context.ApplyRules(rules);
      });
}

void CheckName(const WrittenRule& rule, const PassRegistry& taken) {
  const JsonReader place = rule.json->At("name");
  if (rule.name.empty() || rule.name.find_first_of(",+()") != std::string::npos)
    throw place.Invalid("a rule's name cannot be empty, nor hold any of , + ( )");
  if (taken.Find(rule.name) || rule.name == PassEntry::kRepeat) {
    throw AlreadyExists("{}: there is already a pass '{}'", place.place(), rule.name)
        .WithHint("Give the rule a name of its own.");
  }
}

}  // namespace

std::vector<PassDef> CompileRules(const std::vector<WrittenRule>& rules, const PassRegistry& taken,
                                  OpRegistry& ops) {
  return CompileRules(rules, std::vector<RuleFunctions>(rules.size()), taken, ops);
}

std::vector<PassDef> CompileRules(const std::vector<WrittenRule>& rules,
                                  const std::vector<RuleFunctions>& functions,
                                  const PassRegistry& taken, OpRegistry& ops) {
  std::map<std::string, Scripts> by_name;
  for (size_t i = 0; i < rules.size(); ++i) {
    CheckName(rules[i], taken);
    const auto script = std::make_shared<const RuleScript>(*rules[i].json, ops, functions.at(i));
    DefineOperatorsOf(script->replace, ops);
    by_name[rules[i].name].push_back(script);
  }
  std::vector<PassDef> passes;
  for (const auto& [name, scripts] : by_name) passes.push_back(MakePass(scripts, ops));
  return passes;
}

}  // namespace tenon
