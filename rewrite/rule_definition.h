#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace tenon {

// What a Var stands for.
struct Pattern {
  // Each is made by the method of Rule that has its name.
  enum class Kind : std::uint8_t {
    kValue,
    kOptionalValue,
    kRest,
    kNode,
    kOutput,
    kAnyOf,
    kList,
    kEach,
    kOutputs,
    kChain,
  };

  bool IsList() const {
    return kind == Kind::kList || kind == Kind::kEach || kind == Kind::kOutputs;
  }
  bool BindsNodes() const {
    return kind == Kind::kNode || kind == Kind::kEach || kind == Kind::kChain;
  }

  Kind kind;
  std::string name = {};
  // The operands of nodes, the node of outputs, the alternatives, or a chain's source. Each has a
  // lower index than this pattern.
  std::vector<Var> children = {};
  OpNames ops = std::vector<std::string>();
  size_t output_index = 0;
  bool shared = false;
  // Of a chain: see ChainSpec.
  size_t least = 0;
  size_t most = 0;
  std::function<std::vector<size_t>(const Node&)> entrances = {};
  // The derivation in which the matcher leaves a list's values, or a chain's steps.
  size_t derivation = 0;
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
  // What is replaced besides the root's results.
  std::vector<Var> results = {};
  std::vector<Var> lists = {};
  std::vector<Var> chains = {};
  std::vector<std::function<std::shared_ptr<const void>(const Match&)>> derivations = {};
  std::vector<Condition> guards = {};
  std::vector<NamedCondition> conditions = {};
  Replacement replacement = {};

  Var Add(Pattern pattern);
  // Empty if the chain may start anywhere, so that no step can be in its way.
  std::string StepsCondition(Var chain) const;
  void AddRoots(Var var, std::vector<Var> aliases);
};

}  // namespace tenon
