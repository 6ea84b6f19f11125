// What the rewrites of quantised models are written with.
#pragma once

#include <cstddef>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/qdq.h"
#include "eval/evaluator.h"
#include "rewrite/rule.h"

namespace tenon::legalize {

// Null unless the target is a chip that computes only on quantised tensors.
const QuantizedScheme* SchemeOf(const Match& match);

// On such a chip: whether `node` is in a whole QDQ group of a pattern that the chip has.
bool FitsAsGroup(const Match& m, const Node& node);

bool ReadsOnlyConstants(const Node& node);
// The first result of `node` on other operands.
Tensor Evaluate(const Evaluator& evaluator, const Node& node, const Values& constants);

// The operands of `node`, with `value` at `index`.
Values WithOperand(const Node& node, size_t index, Value* value);

Value* Quantize(GraphBuilder& builder, Value* reals, const accelerator::Grid& grid);
Value* Dequantize(GraphBuilder& builder, Value* levels, const accelerator::Grid& grid);
// DQ(Q(reals)).
Value* RoundTo(GraphBuilder& builder, Value* reals, const accelerator::Grid& grid);

// The zero points of a Q or a DQ with a constant scale, in the scale's shape.
Tensor ZeroPointsOf(const Node& qdq);

}  // namespace tenon::legalize
