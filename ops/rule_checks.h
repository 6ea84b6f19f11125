// Checks that several families of operators share. Each throws InvalidArgument for what is provably
// wrong, and lets pass what is unknown.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "ops/type_context.h"

namespace tenon {

// The form rule of a variadic operator, none of whose operands may be left out.
void NeedsEveryOperand(const Node& node);
// The same, of the operands from `first` on.
void NeedsOperandsFrom(const Node& node, size_t first);

// The shape of an operand that must have `rank`, all "?" if even that is not known of it.
Dims ShapeOfRank(const Type& type, int64_t rank, const char* what);

// The float type that the given operands share.
DType SharedFloatType(const TypeContext& context, std::initializer_list<size_t> inputs);

}  // namespace tenon
