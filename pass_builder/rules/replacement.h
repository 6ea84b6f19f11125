#pragma once

#include <memory>

#include "pass_builder/rules/pattern.h"

namespace tenon {

// Gives `rule` the script's `replace`. It is first built aside, for the conditions "well_typed" (it
// takes the matched operands, and gives the matched results' types) and "target_can_write".
void AddReplacement(const std::shared_ptr<const RuleScript>& script,
                    const std::shared_ptr<const WrittenPattern>& pattern, const Model& model,
                    Rule& rule);

}  // namespace tenon
