#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pass_builder/rules/script.h"
#include "rewrite/rule.h"

namespace tenon {

// The attributes that one match binds. One that is unset, and has no default, has no value.
struct BoundAttributes {
  std::map<std::string, std::optional<Attribute>> values;
  // Whether the matched nodes' operands, and their attributes, are as written.
  Verdict operands = true;
  Verdict attributes = true;
};

// What the names in a rule's `match` stand for.
struct WrittenPattern {
  Bindings Bind(const Match& m) const;

  std::map<std::string, Var> values;
  std::map<std::string, ChainVar> chains;
  // The node and position of each result that has a name, be it read or not.
  std::map<std::string, std::pair<NodeVar, size_t>> results;
  // Each node's, Constants aside.
  std::vector<Var> nodes;
  Derived<BoundAttributes> bound;
};

// Gives `rule` the script's `match`, with the conditions "node_names", "scope", "operands",
// "attributes", "constants" and "other_results_unused" where they can fail.
std::shared_ptr<const WrittenPattern> AddPattern(const std::shared_ptr<const RuleScript>& script,
                                                 const Model& model, Rule& rule);

// Whether `actual` holds `expected`, rounded to its own type if that is a float.
bool HoldsNumbers(const Tensor& actual, const std::vector<double>& expected);

}  // namespace tenon
