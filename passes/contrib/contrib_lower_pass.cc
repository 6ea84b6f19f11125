// Replaces each of ONNX Runtime's own operators by its decomposition. The pieces may be fused
// operators, or standard ones of a later opset. Where the target cannot hold those, they are
// decomposed in turn.
#include <llvm/ADT/DenseSet.h>

#include "ops/interfaces.h"
#include "ops/rejection.h"
#include "passes/contrib/passes.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool IsContrib(const Node& node) {
  return Def(node).Find<ContribOp>() ||
         (node.op().domain == ContribOp::kDomain && Has(node, Trait::kOpaque));
}

bool CanHold(const Target& target, const Node& piece) {
  if (piece.op().domain == "tenon") return target.keeps_fusions;
  return !Def(piece).decomposition() ||
         target.CanWrite(piece.graph().model(), piece.op().id, piece.input(0)->dtype(),
                         piece.attributes());
}

Verdict TryToDecompose(Node& node, Rewriter& rewriter) {
  if (const Error* cause = RejectionOf(node)) return Verdict::No(cause->summary());
  try {
    rewriter.Replace(node, [&] { return rewriter.Decompose(node); });
    return true;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::kFatal) throw;
    return Verdict::No(error.summary());
  }
}

void Lower(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const Target& target = context.target();
  const bool only_missing = context.options().Bool("only_missing");
  const uint64_t first_piece = context.model().next_node_id();
  llvm::DenseSet<const Node*> tried;
  const auto visit = [&](Node& node) {
    const bool is_contrib = IsContrib(node);
    if (!is_contrib && (node.id() < first_piece || CanHold(target, node))) return;
    if (!tried.insert(&node).second) return;
    if (only_missing && target.operators.contains(node.op().id)) return;
    const Verdict lowered = TryToDecompose(node, rewriter);
    if (context.Require(node, "decomposes", lowered) || only_missing || !is_contrib) return;
    throw Unimplemented("{} cannot be spelt in standard ONNX: {}", Describe(node),
                        lowered.reason());
  };
  uint64_t before = 0;
  do {
    before = rewriter.count();
    rewriter.ForEachNode(visit);
  } while (rewriter.count() != before);
}

}  // namespace

PassDef ContribLowerPass() {
  return PassDef("contrib_lower_pass",
                 "Spells ONNX Runtime's own operators in standard ONNX, or as fused operators if "
                 "tenon runs the result. It fails at a node that it cannot spell.")
      .Example("com.microsoft.QuickGelu(x, alpha=1.702)", "Mul(x, Sigmoid(Mul(x, 1.702)))")
      .Option("only_missing", false,
              "Leaves the operators that the target has, and the nodes that cannot be spelt.")
      .Runs(Numerics::kReassociates, {"decomposes"}, Lower);
}

}  // namespace tenon
