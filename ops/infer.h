// Runs type rules.
#pragma once

#include <span>
#include <vector>

#include "ir/model.h"
#include "ops/type_context.h"

namespace tenon {

// Throws InvalidArgument unless the counts of operands and results, the attributes and the nested
// graphs suit the operator. Type rules and kernels may rely on that.
void CheckForm(const Node& node);

// The types of `node`'s results, given these operands. Changes nothing; errors name the node.
std::vector<Type> InferResults(const Node& node, std::span<const Operand> operands);
// The same, with the operands as the graph knows them.
std::vector<Type> InferResults(const Node& node);

// Types `node`'s nested graphs, then the node, forgetting what was known before. An opaque node
// keeps its types. Inside a nested graph an error only leaves types unknown, since a branch that
// does not suit the inputs may never run.
void InferTypes(Node& node);
void InferTypes(Model& model);

}  // namespace tenon
