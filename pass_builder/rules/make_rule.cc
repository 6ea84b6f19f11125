#include "pass_builder/rules/make_rule.h"

#include "pass_builder/rules/pattern.h"
#include "pass_builder/rules/replacement.h"
#include "pass_builder/rules/where.h"

namespace tenon {

Rule MakeRule(const std::shared_ptr<const RuleScript>& script, const Model& model,
              OpRegistry& ops) {
  // Nothing is known of its algebra, so it may round differently. Its author has said where.
  Rule rule(script->name, Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const std::shared_ptr<const WrittenPattern> pattern = AddPattern(script, model, rule);
  AddWhereConditions(*script, pattern, rule);
  AddReplacement(script, pattern, model, ops, rule);
  return rule;
}

}  // namespace tenon
