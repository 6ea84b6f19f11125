// Rules that grow the epilogue of an operator of the form activation(f(x, w) + bias + residual),
// whose operands are x, w, bias and residual.
#pragma once

#include <string>

#include "rewrite/rule.h"

namespace tenon {

// Each takes the operators that can have an epilogue, and the fused operator that the standard
// ones among them become.
Rule AbsorbResidual(const OpNames& producers, const std::string& fused);
Rule AbsorbActivation(const OpNames& producers, const std::string& fused);

// The target is one that tenon runs, and can hold `fused` on the element type of `like`.
Condition TargetRuns(const std::string& fused, Var like);

// The producer has neither a residual nor an activation, so a term can still be added.
Condition EndsInSum(Var producer);

// A `fused` node like `producer`, with one operand set.
Value* WithOperand(Rewriter& rewriter, const std::string& fused, const Node& producer, size_t index,
                   Value* operand);

}  // namespace tenon
