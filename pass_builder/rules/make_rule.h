#pragma once

#include <memory>

#include "pass_builder/rules/script.h"
#include "rewrite/rule.h"

namespace tenon {

// A rule is made for one model, whose opset says how operators are spelt. `ops` is the registry
// that the script was read with, and outlives the rule.
Rule MakeRule(const std::shared_ptr<const RuleScript>& script, const Model& model, OpRegistry& ops);

}  // namespace tenon
