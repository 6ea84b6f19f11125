// Nodes that scale and shift each channel by constants: y = x * scale + shift.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rewrite/rule.h"

namespace tenon::weights {

// Where a tensor's channels lie.
struct Channels {
  // 0 or 1, or -1 for the last.
  int64_t axis;
  int64_t count;
};

// Each list has an entry per channel.
struct Affine {
  bool Scales() const;
  bool Shifts() const;

  std::vector<double> scale;
  std::vector<double> shift;
};

// The kinds of node that a step may be.
struct StepKinds {
  // Neg, and Add, Sub, Mul or Div with a constant.
  bool arithmetic;
  bool batch_norm;
};

// Adds to `rule` a step that reads `x`, and the conditions that a BatchNormalization has to meet.
Var MatchStep(Rule& rule, Var x, StepKinds kinds);

// The conditions on a BatchNormalization that make it affine. They hold for any other node.
void RequireAffineBatchNorm(Rule& rule, Var node);

// What such a step does to `x`; empty if it varies along another axis, or enlarges `x`.
std::optional<Affine> ReadAffine(const Node& step, const Value& x, Channels channels);

// Why ReadAffine gave nothing.
Verdict NotPerChannel(const Node& step, const Value& x);

// A constant's value for each channel of a tensor of `rank` that it broadcasts against; empty if it
// varies along another axis.
std::optional<std::vector<double>> PerChannel(const Tensor& constant, Channels channels,
                                              int64_t rank);

// Whether sums with `shift` are so far apart in `dtype` that they round what is added to it. A
// shift like that may be there to do so.
bool Swamps(double shift, DType dtype);

// The largest term that folding may put into a sum from which it then cancels. In float32 that
// leaves an error of 2^-15, and allows for the mean of an 8-bit image.
inline constexpr double kLargestCancelling = 256;

// Whether `term` is within that limit.
Verdict StaysSmall(double term);

}  // namespace tenon::weights
