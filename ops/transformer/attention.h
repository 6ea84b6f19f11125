// How to read a tenon.MultiHeadAttention node:
//
//   y = softmax(steps(scale * q k^T)) v,  for each batch entry and head
//
// Its operands are q, k and v, then those of each step in turn. The scores are
// [batch, heads, queries, keys]; all operands broadcast against that shape, and it against them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tenon {

inline constexpr std::string_view kMultiHeadAttention = "tenon.MultiHeadAttention";
// The places of its operands.
inline constexpr size_t kQueries = 0, kKeys = 1, kValues = 2, kFirstStepOperand = 3;

// The letters of a head tensor's axes: batch, heads, sequence, and the depth of one head.
inline constexpr std::string_view kHeadAxes = "bhsd";

// Where the heads lie in q, k or v, so that they are read in place. For q these are the attributes
// `q_axes`, `q_columns` and `q_repeats`.
struct HeadLayout {
  // No number in it is larger, which keeps their products far from overflow.
  static constexpr int64_t kLargest = int64_t{1} << 24;

  // Head i is the `depth` columns from `first + i * step` on.
  struct Columns {
    int64_t first = 0;
    // 0 if the axis is not cut.
    int64_t depth = 0;
    int64_t heads = 1;
    int64_t step = 0;
  };

  // A letter for each axis of the operand. b and h may be missing, and then have size 1.
  std::string axes;
  // A cut through d, which is then the last axis. It makes one head unless h is missing.
  Columns columns = {};
  // Each head stands for this many in a row, as with grouped queries.
  int64_t repeats = 1;
};

// Throws InvalidArgument if the attributes are malformed.
HeadLayout LayoutOfOperand(const Node& attention, size_t operand);

// `attributes`, with that operand's layout replaced.
Attributes WithLayout(Attributes attributes, size_t operand, const HeadLayout& layout);

// [batch, heads, sequence, depth], repeats included. Throws InvalidArgument if `operand` provably
// does not fit the layout.
Dims HeadShape(const HeadLayout& layout, const Type& operand);

// A letter for each axis of the result, from the attribute `y_axes`. The last is d, and if h is
// missing it holds the heads side by side. Throws InvalidArgument if it is malformed.
const std::string& ResultAxes(const Node& attention);

// One entry of the attribute `steps`: Add, Sub, Mul, Div, Max or Min of the scores and an operand;
// Tanh of the scores; Keep, which is Where(condition, scores, other); or Drop, which is
// Where(condition, other, scores).
struct ScoreStep {
  std::string op;
  // Among the node's operands.
  size_t first_operand = 0;
  size_t operand_count = 0;
};

// Throws InvalidArgument for an unknown step, or if the operands do not go with the steps.
std::vector<ScoreStep> ScoreSteps(const Node& attention);

}  // namespace tenon
