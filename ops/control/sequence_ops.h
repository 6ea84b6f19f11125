#pragma once

#include <cstddef>

#include "ops/op_registry.h"

namespace tenon {

// Sequences and optionals.
void AddSequenceOps(OpRegistry& ops);

// Whether an operand is a sequence that is known to be empty. Its type cannot say so, and yet any
// shape holds for each of its tensors.
bool IsEmptySequence(const Node& node, size_t input);

}  // namespace tenon
