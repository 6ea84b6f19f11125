#pragma once

#include "rewrite/rewriter.h"

namespace tenon::cleanup {

// Emits an If like `node` on `condition`, which has only the results that are read and, if
// `swapped`, each branch in the other's role. Returns what replaces each of `node`'s results.
Values RebuildIf(Rewriter& rewriter, const Node& node, Value* condition, bool swapped);

}  // namespace tenon::cleanup
