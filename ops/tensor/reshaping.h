// What Shape, Reshape, Squeeze, Unsqueeze and Transpose mean for a given operand. Each function
// throws InvalidArgument for a node that is provably wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "ops/tensor/operand_view.h"

namespace tenon {

// The axes [first, second) whose sizes a Shape returns, of an operand of `rank`.
std::pair<int64_t, int64_t> ShapeAxes(const Node& shape, int64_t rank);

// A Reshape's result, with its 0 and -1 worked out; empty if the rank is unknown. A computed size
// that may be 0, and would then copy another, is unknown.
std::optional<Dims> ResolveReshape(const OperandView& reshape);

// The operand's axes that a Squeeze removes, ascending; empty if they are not known.
std::optional<Ints> SqueezedAxes(const OperandView& squeeze);

// The result's axes that an Unsqueeze adds, ascending; empty if they are not known.
std::optional<Ints> UnsqueezedAxes(const OperandView& unsqueeze);

// Axis i of a Transpose's result is axis `permutation[i]` of its operand, which has `rank`.
Ints TransposePermutation(const Node& transpose, int64_t rank);

}  // namespace tenon
