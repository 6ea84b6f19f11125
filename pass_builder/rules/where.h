#pragma once

#include <memory>

#include "pass_builder/rules/pattern.h"

namespace tenon {

// Gives `rule` a condition for each test in the script's `where`, named as in "one_equals" or
// "x_rank" unless its entry has a name, and then those of its functions. Errors give the JSON path.
void AddWhereConditions(const RuleScript& script,
                        const std::shared_ptr<const WrittenPattern>& pattern, Rule& rule);

}  // namespace tenon
