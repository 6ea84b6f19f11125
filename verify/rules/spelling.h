#pragma once

#include <string>
#include <vector>

#include "pass_manager/pass.h"
#include "rewrite/conditions.h"
#include "verify/rules/choices.h"
#include "verify/rules/sketch.h"

namespace tenon::rule_testing {

// Spells out a pattern that is written in C++, as the `match` of a pipeline file would.
class Speller {
 public:
  // `rule` is one of those of `pass`.
  Speller(const Rule& rule, const PassDef& pass, const OpRegistry& ops);

  // What the rule's conditions demand. Its `match` is empty.
  Sketch Outline() const;
  // One way through the pattern's alternatives, with some nodes around it, since a condition may
  // look beyond the pattern. Throws Unimplemented if it needs an operator with a nested graph.
  WrittenFunction Spell(Choices& choices) const;

 private:
  class Draft;

  const Rule rule_;
  // By Var.
  std::vector<std::string> names_;
  std::vector<std::vector<const OpDef*>> operators_;
  std::vector<Demand> demands_;
  // The operators that the pass's patterns and description name.
  std::vector<const OpDef*> neighbours_;
};

}  // namespace tenon::rule_testing
