// Patterns in place of names, in a Surgery's shapes, types and renames. A * stands for any text and
// a ? for one letter.
#pragma once

#include "ir/graph.h"
#include "pass_builder/job_settings.h"

namespace tenon {

bool HasWildcards(const Surgery& surgery);

// Gives each input or output that fits a pattern an entry of its own, unless it has one. Text that
// is a tensor's name is no pattern. Each wildcard in a new name takes what the pattern's matched,
// in order. Throws NotFound for a pattern that fits nothing, and InvalidArgument if two disagree.
Surgery ExpandWildcards(Surgery surgery, const Graph& source);

}  // namespace tenon
