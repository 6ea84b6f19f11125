// ONNX Runtime's own operators. Each has a type rule and a decomposition, and means what ONNX
// Runtime's CPU kernel computes.
//
// A type rule accepts every form that the schema allows. For a form that is not done, the
// decomposition throws Unimplemented and names it. Such a node is typed and written as it came, but
// is neither run nor lowered.
#pragma once

#include <string_view>

#include "ops/op_registry.h"

namespace tenon {

void AddContribOps(OpRegistry& ops);

namespace contrib {

// Adds "com.microsoft.<name>".
OpDef& Define(OpRegistry& ops, std::string_view name);

// Each is in the file of its name.
void AddActivations(OpRegistry& ops);
void AddAttention(OpRegistry& ops);
void AddDynamicQuantizeLstm(OpRegistry& ops);
void AddFusedLayers(OpRegistry& ops);
void AddGatherBlockQuantized(OpRegistry& ops);
void AddGroupQueryAttention(OpRegistry& ops);
void AddIntegerProducts(OpRegistry& ops);
void AddMatMulNBits(OpRegistry& ops);
void AddMultiHeadAttention(OpRegistry& ops);
void AddNorms(OpRegistry& ops);
void AddQLinear(OpRegistry& ops);
void AddQuantizedEmbedding(OpRegistry& ops);
void AddRelativePositionBias(OpRegistry& ops);
void AddRotaryEmbedding(OpRegistry& ops);

}  // namespace contrib
}  // namespace tenon
