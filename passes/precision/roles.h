// What each operator means for precision.
#pragma once

#include <initializer_list>
#include <string_view>

#include "ops/interfaces.h"

namespace tenon::precision {

// The operator's role, or the one that it has with these operands.
PrecisionRole RoleOf(const Node& node);

// By name in the standard domain, whichever meaning the operator is held in; by id in tenon's.
bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops);

bool IsFloat32(const Value* value);

// Whether the operand takes the type in which the node computes. Resize's scales do not.
bool FollowsNode(const Node& node, size_t operand);

}  // namespace tenon::precision
