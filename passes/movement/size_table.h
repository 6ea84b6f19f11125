#pragma once

#include "rewrite/rewriter.h"
#include "rewrite/target.h"

namespace tenon::movement {

// One sweep over the values whose elements are known expressions. Each is replaced by an earlier
// value with the same elements, which may be in an enclosing graph, or is read straight from the
// first tensor that has those sizes, or is put together from the fewest such pieces.
void ComputeSizesOnce(Rewriter& rewriter, const Target& target);

}  // namespace tenon::movement
