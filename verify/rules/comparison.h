#pragma once

#include <optional>
#include <string>
#include <vector>

#include "eval/evaluator.h"
#include "rewrite/rule.h"
#include "verify/rules/instance.h"

namespace tenon::rule_testing {

struct Disagreement {
  std::string what;
  // One for each input.
  std::vector<Tensor> inputs = {};
  // Whether it took a NaN or an infinity among them.
  bool needs_non_finite = false;
};

struct Comparison {
  // Whether both sides gave a number to compare, on some input.
  bool compared = false;
  std::optional<Disagreement> disagreement = {};
};

// Runs an instance and what a rule made of it, `rounds` times on each kind of input: ties,
// ordinary, tiny and large numbers, the `named` ones, infinities and NaNs. Throws Unimplemented if
// the evaluator cannot run one of them.
//
// Unless the rule is exact, an element may be off by as much as rounding can move it on either
// side. Inputs on which the instance itself overflows or fails show nothing.
Comparison Compare(const Instance& instance, const Model& rewritten, const Evaluator& evaluator,
                   Numerics numerics, const std::vector<double>& named, int rounds, Random& random);

}  // namespace tenon::rule_testing
