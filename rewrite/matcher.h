#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "rewrite/rule_definition.h"

namespace tenon {

// A condition that refused a match.
struct Miss {
  std::string condition;
  std::string detail;
  // A nearer miss passed more conditions or, failing that, covered more of the pattern.
  size_t conditions_passed = 0;
  size_t vars_bound = 0;

  bool NearerThan(const Miss& other) const;
};

// Searches, by backtracking, the ways in which one rule lies on one root.
class Matcher {
 public:
  // `nearest_miss` is replaced by any nearer one that the search meets.
  Matcher(Match& match, std::optional<Miss>& nearest_miss);

  // Whether some way passes every condition. If so, the match holds it.
  bool Search(const Rule::Definition::Root& root);

 private:
  // What is left to match, as a list that lives on the call stack.
  struct Goal {
    Var var;
    Value* value;
    const Goal* rest;
  };

  bool Solve(const Goal* goal);
  bool SolveUnbound(const Pattern& pattern, const Goal& goal);
  bool SolveNode(const Pattern& pattern, const Node& node, const Goal* rest);
  bool SolveOperands(const Pattern& pattern, const Node& node, size_t count, bool swapped,
                     const Goal* rest);
  bool Accept();
  Verdict NoOutsideUse() const;
  bool Refuse(std::string_view condition, const Verdict& verdict, size_t conditions_passed);

  Match& match_;
  const Rule::Definition& rule_;
  std::optional<Miss>& nearest_miss_;
};

}  // namespace tenon
