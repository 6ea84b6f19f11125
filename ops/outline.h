#pragma once

#include <memory>
#include <span>

#include "ir/model.h"
#include "ops/type_context.h"

namespace tenon {

// `node`'s decomposition as a model of its own: what the evaluator runs for an operator that has
// no kernel, and what export writes as a local function.
//
// `operands` has one entry per operand of `node`. Each that is present becomes an input, in order;
// where it has a constant, the body reads that in place of the input. The outputs are the node's.
// Throws Unimplemented if the node has no decomposition.
std::unique_ptr<Model> OutlineDecomposition(const Node& node, std::span<const Operand> operands);
// The same, with the operands as the graph knows them.
std::unique_ptr<Model> OutlineDecomposition(const Node& node);

}  // namespace tenon
