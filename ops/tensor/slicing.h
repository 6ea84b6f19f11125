// What Slice, Split and Pad mean for a given operand. Each function throws InvalidArgument for a
// node that is provably wrong.
#pragma once

#include <optional>
#include <vector>

#include "ops/tensor/operand_view.h"

namespace tenon {

// Along one axis, a Slice takes positions `start + i * step` for i in [0, length).
struct AxisSlice {
  Dim start = 0;
  Dim step = 1;
  Dim length = {};
  // It takes the whole axis, in order. This can be known where the length is not.
  bool whole = true;
};

// One entry per axis of the operand; empty if its rank, or which axes are sliced, is unknown.
// A length of 0 or 1 comes with a step of 1, and a length of 0 with a start of 0.
std::optional<std::vector<AxisSlice>> ResolveSlice(const OperandView& slice);

// The dispute rule of a Slice: one that goes backwards to INT_MAX.
bool SliceDispute(const Node& slice, Type& result);

// The size of each of a Split's results along its axis.
Dims SplitSizes(const OperandView& split);

// What a Pad adds at either end of every axis. A negative amount crops, before anything is added.
struct PadAmounts {
  Dims before;
  Dims after;
};

// Empty if the operand's rank, or which axes are padded, is unknown.
std::optional<PadAmounts> ResolvePad(const OperandView& pad);

}  // namespace tenon
