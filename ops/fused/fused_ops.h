// The `tenon.*` operators. Each has a decomposition, which is also its reference meaning.
#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddFusedOps(OpRegistry& ops);

// Its parts, one per source file.
void AddAssume(OpRegistry& ops);
void AddBlockedMatMul(OpRegistry& ops);
void AddChannelShuffle(OpRegistry& ops);
void AddEngine(OpRegistry& ops);
void AddExpandedDepthwise(OpRegistry& ops);
void AddFusedConv(OpRegistry& ops);
void AddFullyConnected(OpRegistry& ops);
void AddQuantizedActivations(OpRegistry& ops);
void AddQuantizedProducts(OpRegistry& ops);
void AddReorder(OpRegistry& ops);

}  // namespace tenon
