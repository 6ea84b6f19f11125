// What each operator means for precision.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "ir/graph.h"

namespace tenon::precision {

enum class Role : std::uint8_t {
  kOther,       // Not known to be safe in 16 bits.
  kProduct,     // Sums of products: where 16 bits pay.
  kMoves,       // Each element of a result is one of an operand's.
  kArithmetic,  // Rounding its operands and its result does little harm.
  kBounds,      // The same, and the result is modest however large the operand.
  kGrows,       // The result needs more range or more digits than the operands.
  kSensitive,   // Small errors in an operand are large ones in the result.
  kAnyType,     // Cast, Shape and Size, which take the operand in whichever type it has.
};

Role RoleOf(const Node& node);

// By name in the standard domain, whichever meaning the operator is held in; by id in tenon's.
bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops);

bool IsFloat32(const Value* value);

// Whether the operand takes the type in which the node computes. Resize's scales do not.
bool FollowsNode(const Node& node, size_t operand);

}  // namespace tenon::precision
