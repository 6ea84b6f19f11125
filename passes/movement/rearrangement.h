// Any run of reshapes and transposes, as one object that can be written back in the fewest nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "rewrite/rule.h"

namespace tenon::movement {

// Reshape, Flatten, Squeeze and Unsqueeze.
OpNames ReshapingOps();
bool IsReshaping(const Node& node);
// A reshaping node or a Transpose.
bool IsRearranging(const Node& node);

// `shape` with a symbol of its own for each unknown size, so that the size can be followed.
Dims WithUnknownsNamed(Dims shape);
// `whole / part`; unknown unless it provably leaves no remainder.
Dim ExactQuotient(const Dim& whole, const Dim& part);
Dims Permuted(const Dims& sizes, const Ints& permutation);
Ints Inverted(const Ints& permutation);

// The sizes that cannot be zero on a run that gets past `reshape`, whose result has shape `result`:
// next to a zero, a -1 has no value.
Dims SizesBesideWildcard(const Node& reshape, const Dims& result);
// A constant target that reshapes `from` to `to` whatever the symbols are, if there is one.
std::optional<Ints> ConstantTarget(const Dims& from, const Dims& to, const Dims& non_zero);

// One node: the operator, and its permutation, axes, axis or target.
struct Step {
  std::string_view op;
  Ints argument;
};

using Steps = std::vector<Step>;

int64_t CountTransposes(const Steps& steps);
Value* EmitSteps(Rewriter& rewriter, Value* x, const Steps& steps);

// The source's elements are indexed by a row of *factors*, which the result takes in another order.
// A reshape moves nothing. A transpose cuts the factors at its axes' borders and reorders them.
class Rearrangement {
 public:
  // Leaves a tensor of this shape as it is.
  explicit Rearrangement(const Dims& shape);

  const Dims& result_shape() const { return to_; }

  void Reshape(Dims shape) { to_ = std::move(shape); }
  // These two are false, and leave this object of no use, if the outcome cannot be followed.
  bool Transpose(const Ints& permutation);
  bool Append(const Node& rearranging);

  // At most a reshape, a Transpose and a reshape; empty if the sizes cannot be written as
  // constants.
  std::optional<Steps> Plan() const;

 private:
  struct Factor {
    Dim size;
    int64_t source_place;
  };

  Rearrangement Inverse() const;
  void JoinNeighbours();
  // Gives each axis of the result whole factors, and returns how many each has.
  std::optional<Ints> CutAtAxes();
  // The Transpose that ends this rearrangement, if a reshape alone can do the rest.
  std::optional<Ints> FinalPermutation() const;
  std::optional<Steps> PlanAround(const Dims& transposed, const Ints& permutation) const;

  Dims from_;
  Dims to_;
  // In the result's order. None is 1.
  std::vector<Factor> factors_;
  Dims non_zero_;
};

// Starts from `value`; empty unless it is a tensor of known rank, and of a type that every runtime
// can rearrange.
std::optional<Rearrangement> RearrangementOf(const Value& value);

// `value`, or a constant in its place if its producer reads constants only.
Value* Folded(Rewriter& rewriter, const Evaluator& evaluator, Value* value);

}  // namespace tenon::movement
