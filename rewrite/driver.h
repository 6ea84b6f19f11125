#pragma once

#include <functional>
#include <string>

#include "rewrite/rule.h"

namespace tenon {

// Told of each node at which a pattern matched but a condition failed.
using MissHandler =
    std::function<void(const Node& root, const std::string& condition, const std::string& detail)>;

// Applies `rules` at every depth until none fits. At a node they are tried in order. Misses are
// reported once, for the final graph: at each node, that of the match which passed most conditions.
//
// Throws ExecutionTimeout, naming the rule, if the rules do not settle.
void ApplyRules(const Rules& rules, Rewriter& rewriter, const Target& target,
                const Evaluator& evaluator, Facts& facts, const MissHandler& on_miss = {});

}  // namespace tenon
