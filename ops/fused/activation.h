// The activation that ends a fused operator.
//
// A fused node names it in the attribute `activation` ("" for none). Its parameters are the
// attributes `activation_alpha`, `activation_beta` and `activation_approximate`, which stand for
// the operator's own, and `activation_min` and `activation_max`, which stand for Clip's operands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/graph_builder.h"

namespace tenon {

struct Activation {
  // An id from ActivationOps(); empty for none.
  std::string op = {};
  // With the operator's defaults filled in. For Clip they are the bounds. One that a Clip leaves
  // out is the end of its type's finite range; one that a fused node leaves out is infinite.
  float alpha = 0;
  float beta = 0;
  // Of Gelu.
  bool approximates_with_tanh = false;
};

// The operators that can be one: the built-in ones that implement FusableActivation.
const std::vector<std::string>& ActivationOps();
// Null unless it is one of them.
const OpDef* FindActivationOp(std::string_view id);

// What a node computes; empty unless it is one of ActivationOps() with constant parameters.
std::optional<Activation> AsActivation(const Node& node);

// Of a fused node. Throws InvalidArgument if it names an operator that cannot be one.
Activation FusedActivation(const Node& node);

// The attributes that give a fused node this activation.
Attributes ActivationAttributes(const Activation& activation);

void AddActivationAttributes(OpDef& def);

// activation(x + residual), for a decomposition. `residual` may be null.
Value* EmitEpilogue(GraphBuilder& builder, const Node& fused, Value* x, Value* residual);

// Ends the type rule of a fused operator whose result, before its epilogue, has `type`. Throws
// InvalidArgument if operand `residual` is there and provably has another.
void SetEpilogueType(TypeContext& context, const Type& type, size_t residual);

}  // namespace tenon
