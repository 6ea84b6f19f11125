// Operators that work along some axes, and what a pass needs to know to read them.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>

#include "rewrite/rule.h"

namespace tenon::movement {

// Of a node whose AxisRole is kReduces. Ascending; empty if they are not known.
std::optional<Ints> ReducedAxesOf(const Node& reduce);

// The node's `axis` in [0, rank) of its first operand; empty if that has no such axis for sure.
std::optional<int64_t> AxisOf(const Node& node);
// The contents of a list of integers, if they are all known numbers.
std::optional<Ints> KnownNumbers(const Value* value);

// What a Pad adds before each axis, then after each; empty unless all are numbers.
std::optional<Ints> PadsOf(const Node& pad);

inline constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

// One axis of a Slice, in Slice's own terms.
struct Bounds {
  int64_t start = 0;
  int64_t end = kToTheEnd;
  int64_t step = 1;

  bool operator==(const Bounds&) const = default;
};

// By axis; an axis that is taken whole has no entry. Where the size of the axis is a number and the
// step is positive, the bounds lie within the axis.
using Box = std::map<int64_t, Bounds>;

// What a Slice takes; empty unless its operand's rank and all its bounds are known.
std::optional<Box> BoxOf(const Node& slice);
// `x` itself for a box with no entry.
Value* EmitSlice(Rewriter& rewriter, Value* x, const Box& box);

// Positions [start, end) of one axis of a value.
struct Span {
  Value* source;
  int64_t axis;
  int64_t start;
  int64_t end;
  // The axis has one position, and the result does not have the axis.
  bool drops_axis = false;
};

// What a Slice, or a Gather of one constant index, takes, if that is one span of a fixed size.
std::optional<Span> SpanOf(const Node& node);
Value* EmitSpan(Rewriter& rewriter, const Span& span);

}  // namespace tenon::movement
