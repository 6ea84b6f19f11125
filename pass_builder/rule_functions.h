// The parts of a written rule that a program supplies as functions, as Python does.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/verdict.h"

namespace tenon {

// What the names in a rule's `match` stand for in one match.
struct Bindings {
  const Model* model;
  // One value, a list's, or none for an operand that is left out.
  std::map<std::string, Values> values = {};
  std::map<std::string, std::optional<Attribute>> attributes = {};
};

// The replacement for one match.
struct Substitute {
  // As a rule's `replace`, over the names below.
  std::string text = {};
  std::map<std::string, Values> values = {};
  std::map<std::string, Tensor> constants = {};
  // Scalars that take their element type from the other operands of the node that reads them.
  std::map<std::string, Tensor> numbers = {};
  std::map<std::string, std::optional<Attribute>> attributes = {};
};

struct RuleFunctions {
  struct NamedCondition {
    std::string name;
    std::function<Verdict(const Bindings&)> holds;
  };

  // Tried after those of `where`.
  std::vector<NamedCondition> conditions;
  // If set, the rule has no `replace`. The inner values that it reads must be under "shared".
  std::function<Substitute(const Bindings&)> replacement;
};

}  // namespace tenon
