#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::cleanup {

// The operators that ReturnsItsOperand knows.
std::vector<std::string> PossibleNoOps();

// Whether the node's first result surely equals its first operand, and no other result is read.
bool ReturnsItsOperand(const Node& node);

}  // namespace tenon::cleanup
