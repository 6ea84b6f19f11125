#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rewrite/footprint.h"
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
  // After a search that failed: looks for a way in which one step of a chain is the only misfit.
  void ExplainChains(const Rule::Definition::Root& root);

  // Of the match that was found, if the rule has results besides the root's.
  const Site& site() const { return site_; }

 private:
  using Run = std::span<Value* const>;
  // What is left to match, as a list that lives on the call stack.
  struct Goal {
    Var var;
    Value* value;
    const Goal* rest;
    // For a list, in place of `value`.
    Run run = {};
  };
  // A step that its chain does not allow.
  struct Stray {
    Var chain;
    // Counted from the chain's end.
    size_t position;
  };

  const Pattern& PatternOf(Var var) const { return rule_.patterns[var.index]; }
  bool Spend(size_t work);
  bool Reaches(const Pattern& pattern, const Node& node) const;
  bool Admits(const Pattern& pattern, const Node& node) const;
  size_t CountListed(const Pattern& pattern) const;

  bool Solve(const Goal* goal);
  bool SolveUnbound(const Pattern& pattern, const Goal& goal);
  bool SolveNode(const Pattern& pattern, const Node& node, const Goal* rest);
  bool SolveOperands(const Pattern& pattern, const Node& node, size_t count, bool swapped,
                     const Goal* rest);
  bool SolveRuns(const Pattern& pattern, size_t count, Run operands, const Goal* rest);
  bool SolveList(const Pattern& pattern, const Goal& goal);
  bool SolveEach(const Pattern& pattern, const Goal& goal);
  bool SolveColumns(const Pattern& pattern, const Goal& goal, bool swapped);
  bool SolveChain(const Pattern& pattern, const Goal& goal, Value* value);
  bool SolveResults();
  std::optional<Values> Candidates(Var var, std::vector<bool>& seen);
  Values ResultsOfReaders(const Pattern& pattern, Run values);

  bool Accept();
  bool RefuseStray();
  bool Refuse(std::string_view condition, const Verdict& verdict, size_t conditions_passed);

  Match& match_;
  const Rule::Definition& rule_;
  std::optional<Miss>& nearest_miss_;
  // By Var, or empty if the rule has no list, or no chain. Steps are last first.
  std::vector<std::optional<Run>> runs_;
  std::vector<std::vector<ChainStep>> steps_;
  size_t work_ = 0;
  bool refused_ = false;
  bool may_stray_ = false;
  std::optional<Stray> stray_;
  Site site_;
};

}  // namespace tenon
