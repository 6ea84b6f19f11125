// Questions about nodes and values that several clean-up passes ask.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::cleanup {

// Whether an option's list has the node's operator, with or without its domain.
bool IsListed(const Node& node, const std::vector<std::string>& ops);

// Whether no run of it can stand in for another: it is, or it holds, a random, quantising or
// unknown operator.
bool MustRun(const Node& node);

bool HasOnlyConstantOperands(const Node& node);

// The whole number that every element of `value` equals, be it a constant, a tracked value or a
// fill of any shape made from one. Unknown if there is none, or if `value` is null.
Dim WholeFill(const Value* value);

// Whether the result of a node that broadcasts its operands surely has the shape of operand `x`.
bool KeepsShapeOf(const Node& node, const Value& x);

}  // namespace tenon::cleanup
