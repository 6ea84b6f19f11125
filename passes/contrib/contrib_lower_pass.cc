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
  return Def(node).Find<ContribOp>() || node.op().domain == ContribOp::kDomain;
}

// A plugin's definition may come with a kernel, which is to run in place of its decomposition.
bool IsMissing(const Target& target, const Node& node) {
  const bool from_plugin = !Def(node).Find<ContribOp>() && !Has(node, Trait::kOpaque);
  return !from_plugin && !target.operators.contains(node.op().id);
}

// Whether the node holds a convolution, a product or an embedding whose weights could be quantised.
bool HoldsLayer(const Node& node) {
  const auto* role = Def(node).Find<PrecisionRole>();
  const bool embeds = node.Is("com.microsoft.EmbedLayerNormalization");
  if (!embeds && !(role && *role == PrecisionRole::kProduct)) return false;
  const Value* weights = node.input(embeds ? 2 : 1);
  return weights && weights->constant() && weights->dtype() == DType::kFloat32;
}

bool CanHold(const Target& target, const Node& piece) {
  if (target.operators.contains(piece.op().id)) return true;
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
  const bool only_layers = context.options().Bool("only_layers");
  const auto is_wanted = [&](const Node& node) {
    return (!only_missing || IsMissing(target, node)) && (!only_layers || HoldsLayer(node));
  };
  const uint64_t first_piece = context.model().next_node_id();
  llvm::DenseSet<uint64_t> tried;
  const auto visit = [&](Node& node) {
    const bool is_contrib = IsContrib(node);
    const bool must_go =
        is_contrib ? is_wanted(node) : node.id() >= first_piece && !CanHold(target, node);
    if (!must_go || !tried.insert(node.id()).second) return;
    const Verdict lowered = TryToDecompose(node, rewriter);
    const bool may_stay = only_missing || only_layers || !is_contrib;
    if (context.Require(node, "decomposes", lowered) || may_stay) return;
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
      .Option("only_layers", false,
              "Lowers only those that hold a convolution, a product or an embedding with constant "
              "float32 weights, so that it can be quantised.")
      .Runs(Numerics::kReassociates, {"decomposes"}, Lower);
}

}  // namespace tenon
