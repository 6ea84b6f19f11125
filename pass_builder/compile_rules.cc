#include "pass_builder/compile_rules.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "pass_builder/rules/pattern.h"
#include "pass_builder/rules/replacement.h"
#include "pass_builder/rules/where.h"
#include "pass_manager/pass_registry.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using Scripts = std::vector<std::shared_ptr<const RuleScript>>;

// Nothing is known of a written rule's algebra, so it is allowed to round differently.
constexpr Numerics kNumerics = Numerics::kReassociates;

// A rule is made for one model, whose opset says how operators are spelt.
Rule MakeRule(const std::shared_ptr<const RuleScript>& script, const Model& model) {
  Rule rule(script->name, kNumerics);
  // Its author has said where it applies.
  rule.IgnoreMagnifiers();
  const std::shared_ptr<const WrittenPattern> pattern = AddPattern(script, model, rule);
  AddWhereConditions(*script, pattern, rule);
  AddReplacement(script, pattern, model, rule);
  return rule;
}

PassDef MakePass(const Scripts& scripts, const Model& blank) {
  std::vector<std::string> conditions;
  for (const auto& script : scripts) {
    for (std::string& name : MakeRule(script, blank).ConditionNames())
      conditions.push_back(std::move(name));
  }
  const JsonReader& first = scripts[0]->json;
  const auto purpose = first.Find("purpose");
  return PassDef(scripts[0]->name, purpose ? purpose->String() : "A rule of the pipeline file.")
      .Example(first.At("match").String(), first.At("replace").String())
      .Runs(kNumerics, std::move(conditions), [scripts](PassContext& context) {
        Rules rules;
        for (const auto& script : scripts) rules.push_back(MakeRule(script, context.model()));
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
  std::map<std::string, Scripts> by_name;
  for (const WrittenRule& rule : rules) {
    CheckName(rule, taken);
    const auto script = std::make_shared<const RuleScript>(*rule.json, ops);
    DefineOperatorsOf(script->replace, ops);
    by_name[rule.name].push_back(script);
  }
  // It borrows `ops`, which outlives it.
  const Model blank(std::shared_ptr<const OpRegistry>(std::shared_ptr<void>(), &ops));
  std::vector<PassDef> passes;
  for (const auto& [name, scripts] : by_name) passes.push_back(MakePass(scripts, blank));
  return passes;
}

}  // namespace tenon
