// Fits the tables of a rotation to the standard's RotaryEmbedding, which takes one angle per pair
// where exporters write one per element.
#pragma once

#include "ops/graph_builder.h"
#include "support/verdict.h"

namespace tenon::recognition {

// `half` has one element of each pair. Whether it is [batch, heads, sequence, pairs], and `table`
// is the same for every head and for both elements of each pair.
Verdict FitsRotaryEmbedding(const Value& table, const Value& half, bool interleaved);

// Such a table as [batch, sequence, pairs], for turning `x`.
Value* EmitPairTable(GraphBuilder& builder, Value* table, Value* x, bool interleaved);

}  // namespace tenon::recognition
