// Old meanings of standard operators that no single node of the newest opset has.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "formats/onnx/standard.h"
#include "ops/expr.h"
#include "ops/op_def.h"

namespace tenon::onnx_format {

// "Softmax@11".
std::string HeldOverId(std::string_view op, int64_t version);
// 0 unless `op` is held over.
int64_t HeldOverVersion(const Operator& op);
// Whether a node of the held-over `op`, written as it is, means the same at `opset`.
bool KeepsMeaningAt(const Operator& op, int64_t opset);

// Fills in a definition whose id is a HeldOverId: with a decomposition if there is one, else
// opaque.
void DefineHeldOver(OpDef& def);

// Gives `def` the operand counts, attributes and defaults of `schema`.
OpDef& CopyForm(OpDef& def, const Schema& schema);
// Lets `def` take any operands, results and attributes.
OpDef& AnyForm(OpDef& def);

// Builds a node's results from `inputs`, which need not be the node's own.
using Expansion = std::function<Values(GraphBuilder&, const Node&, const Values& inputs)>;

// A node's results, as a formula of its first operand `x`.
using Formula = Exprs (*)(Emitter& e, const Expr& x, const Node& node);
OpDef::Decomposition DecompositionInto(Formula formula);

// A BatchNormalization that uses its batch's statistics. The results are y, the running mean and
// variance, and then, as in ONNX Runtime, the batch's mean and the inverse of its deviation.
Exprs NormalizeByBatch(Emitter& e, const Expr& x, const Node& node);

// Gives `def` that decomposition, and the type rule that follows from it.
void DefineByExpansion(OpDef& def, const Expansion& expansion);

}  // namespace tenon::onnx_format
