#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddMultiHeadAttention(OpRegistry& ops);
void AddRotary(OpRegistry& ops);
void AddSumNorms(OpRegistry& ops);

// All of the above.
void AddTransformerOps(OpRegistry& ops);

}  // namespace tenon
