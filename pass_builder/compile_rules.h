#pragma once

#include <vector>

#include "ops/op_registry.h"
#include "pass_builder/pipeline.h"
#include "pass_builder/rule_functions.h"

namespace tenon {

class PassDef;
class PassRegistry;

// One pass per name among `rules`. The operators that replacements make and `ops` lacks are added
// to it. Every fault in a rule is thrown here, with its JSON path; so is a name that is `taken`.
std::vector<PassDef> CompileRules(const std::vector<WrittenRule>& rules, const PassRegistry& taken,
                                  OpRegistry& ops);
// The same, with functions for each rule.
std::vector<PassDef> CompileRules(const std::vector<WrittenRule>& rules,
                                  const std::vector<RuleFunctions>& functions,
                                  const PassRegistry& taken, OpRegistry& ops);

}  // namespace tenon
