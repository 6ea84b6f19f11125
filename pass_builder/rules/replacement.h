#pragma once

#include <memory>

#include "pass_builder/rules/pattern.h"

namespace tenon {

// Gives `rule` the script's replacement. It is first built aside, for the conditions "well_typed"
// (it takes the matched operands, and gives the matched results' types), "computable" (what is to
// become a constant depends on constants alone) and "target_can_write".
//
// `ops` lies under the model's operators, and gains those that a function's replacement brings in.
void AddReplacement(const std::shared_ptr<const RuleScript>& script,
                    const std::shared_ptr<const WrittenPattern>& pattern, const Model& model,
                    OpRegistry& ops, Rule& rule);

}  // namespace tenon
