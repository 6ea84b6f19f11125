// Fits the tables of a rotation to the standard's RotaryEmbedding, which takes one angle per pair
// where exporters write one per element.
#pragma once

#include "ops/graph_builder.h"
#include "support/verdict.h"

namespace tenon::recognition {

// Whether `x` is [batch, heads, sequence, size], and `table` is the same for every head and for
// both elements of each pair.
Verdict FitsRotaryEmbedding(const Value& table, const Value& x, bool interleaved);

// Such a table as [batch, sequence, size / 2].
Value* EmitPairTable(GraphBuilder& builder, Value* table, Value* x, bool interleaved);

}  // namespace tenon::recognition
