#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace tenon {

// What a Var stands for.
struct Pattern {
  enum class Kind : std::uint8_t { kValue, kOptionalValue, kRest, kNode, kOutput, kAnyOf };

  Kind kind;
  std::string name = {};
  // A node's operands, the node of an output, or the alternatives.
  std::vector<Var> children = {};
  OpNames ops = std::vector<std::string>();
  size_t output_index = 0;
  bool shared = false;
};

struct Rule::Definition {
  std::string name;
  Numerics numerics;
  // Whether Rule::kNotMagnified is among its conditions.
  bool heeds_magnifiers = numerics == Numerics::kReassociates;
  bool matches_disputed = false;
  // Indexed by Var.
  std::vector<Pattern> patterns = {};
  // Each is a node pattern, with the Vars above it that bind the same value.
  struct Root {
    Var node;
    std::vector<Var> aliases;
  };
  std::vector<Root> roots = {};
  std::vector<std::function<std::shared_ptr<const void>(const Match&)>> derivations = {};
  std::vector<Condition> guards = {};
  std::vector<NamedCondition> conditions = {};
  Replacement replacement = {};

  Var Add(Pattern pattern);
  void AddRoots(Var var, std::vector<Var> aliases);
};

}  // namespace tenon
