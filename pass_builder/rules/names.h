// Conditions on the names that the source model has for nodes. Each is on the nodes that a Var
// binds. The names may hold the wildcards * and ?.
#pragma once

#include <string>
#include <vector>

#include "rewrite/rule.h"
#include "support/json_reader.h"

namespace tenon {

Condition IsNamed(Var var, std::string name);

// `scopes` is one scope or a list, in which a leading "!" excludes. A node is in a scope if its
// name is that scope, or goes on from it with a "/" or a ".". A leading "/" counts in neither.
Condition IsInScope(std::vector<Var> vars, const JsonReader& scopes);

}  // namespace tenon
