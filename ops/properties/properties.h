// Each function gives interfaces to operators that `ops` has, and is in the file of its name.
#pragma once

#include <llvm/ADT/StringExtras.h>

#include "ops/interfaces.h"

namespace tenon::properties {

void AddAxisRoles(OpRegistry& ops);
void AddCosts(OpRegistry& ops);
void AddElementwiseRanges(OpRegistry& ops);
void AddFormulas(OpRegistry& ops);
// Products, reductions, pools and norms: each result depends on many elements.
void AddLayerRanges(OpRegistry& ops);
// Operators that move, select or make up elements.
void AddMovementRanges(OpRegistry& ops);
void AddPrecision(OpRegistry& ops);

// Combines the ranges of all operands, from the first on.
template <Interval (*kCombine)(const Interval&, const Interval&)>
Interval Fold(const OperandRanges& in) {
  Interval result = in[0];
  for (size_t i = 1; i < in.node.inputs().size(); ++i) result = kCombine(result, in[i]);
  return result;
}

// `ids` are separated by spaces.
template <typename Interface>
void Give(OpRegistry& ops, const char* ids, const Interface& interface) {
  for (const llvm::StringRef id : llvm::split(ids, ' ')) ops.Edit(id).Implements(interface);
}

}  // namespace tenon::properties
