#include "facts/cost.h"

#include "ops/interfaces.h"
#include "ops/outline.h"
#include "support/error.h"

namespace tenon {
namespace {

Dim FlopsOfDecomposition(const Node& node) {
  try {
    const std::unique_ptr<Model> pieces = OutlineDecomposition(node);
    Dim flops = 0;
    for (const Node& piece : pieces->graph().nodes()) flops = flops + Flops(piece);
    return flops;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return {};
  }
}

}  // namespace

Dim Flops(const Node& node) {
  if (Has(node, Trait::kOpaque)) return {};
  if (Has(node, Trait::kReshapes)) return 0;
  if (const auto* own = Def(node).Find<CostRule>()) return own->flops(node);
  if (Def(node).decomposition()) return FlopsOfDecomposition(node);
  if (node.op().id.starts_with("Reduce")) return node.input(0)->type().ElementCount();
  if (!Has(node, Trait::kElementwise)) return 0;
  const bool variadic = Def(node).input_count().max == kVariadic;
  return (variadic ? std::ssize(node.inputs()) - 1 : 1) * node.output()->type().ElementCount();
}

Dim BytesMoved(const Node& node) {
  if (Has(node, Trait::kReshapes) || !node.bodies().empty()) return 0;
  Dim written = 0;
  for (const Value* result : node.outputs()) {
    if (result->use_count() > 0) written = written + ByteSize(result->type());
  }
  if (Has(node, Trait::kReadsShapeOnly)) return written;
  // These read only what they select.
  const bool selects = node.op().id.starts_with("Gather") || node.Is("Slice");
  Dim read = selects ? written : 0;
  for (size_t i = selects ? 1 : 0; i < node.inputs().size(); ++i) {
    if (node.input(i)) read = read + ByteSize(node.input(i)->type());
  }
  return read + written;
}

Dim ByteSize(const Type& type) {
  if (!type.IsTensor() || type.dtype == DType::kUnknown || type.dtype == DType::kString) return {};
  const int bits = BitWidth(type.dtype);
  return bits % 8 == 0 ? type.ElementCount() * (bits / 8) : CeilDiv(type.ElementCount() * bits, 8);
}

}  // namespace tenon
