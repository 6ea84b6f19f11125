// What a vendor's compiler has refused, as Profile::refusals holds it.
#pragma once

#include <string>

#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon::accelerator {

// The key of all the nodes that are alike but for their names and weights: the operator, the
// attributes, the operands' types, and the constants that are settings.
std::string FormKey(const Node& node);

// The key of one node.
std::string NodeKey(const Node& node);

// Under either key; else null.
const CompilerRefusal* FindRefusal(const Profile& profile, const Node& node);

}  // namespace tenon::accelerator
