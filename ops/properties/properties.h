// Each function gives interfaces to operators that `ops` has, and is in the file of its name.
#pragma once

#include <llvm/ADT/StringExtras.h>

#include "ops/interfaces.h"

namespace tenon::properties {

void AddCosts(OpRegistry& ops);
void AddElementwiseRanges(OpRegistry& ops);
void AddFormulas(OpRegistry& ops);
// Products, reductions, pools and norms: each result depends on many elements.
void AddLayerRanges(OpRegistry& ops);
// Operators that move, select or make up elements.
void AddMovementRanges(OpRegistry& ops);
void AddPrecision(OpRegistry& ops);

// `ids` are separated by spaces.
template <typename Interface>
void Give(OpRegistry& ops, const char* ids, const Interface& interface) {
  for (const llvm::StringRef id : llvm::split(ids, ' ')) ops.Edit(id).Implements(interface);
}

}  // namespace tenon::properties
