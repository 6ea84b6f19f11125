// Spells a quantised matrix product as the operator that the chip has:
//   MatMul(x, w) + bias = Gemm(x, w, bias)
// Either way the bias joins the sums, so nothing more is rounded.
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/qdq_emitter.h"
#include "eval/indexing.h"
#include "ops/type_context.h"

namespace tenon::legalize {
namespace {

using accelerator::DequantizerOf, accelerator::IsConstantOrDequantized;

// Whether the chip has `op`, and does not take the matched root as it is.
bool IsRespeltAs(const Match& m, const char* op, const Value* weights) {
  return SchemeOf(m) && ProfileOf(m.target())->Has(op) && DequantizerOf(weights) &&
         !FitsAsGroup(m, m.root());
}

// `bias` may be null.
Verdict CanBeGemm(const Value& x, const Value& w, const Value* bias) {
  if (w.rank() != 2) return Verdict::No("the weights are no matrix");
  if (bias && (bias->rank() != 1 || bias->dim(0) != w.dim(1)))
    return Verdict::No("the bias is no list with a number for each column");
  if (x.rank() == 2 || (x.type().FixedShape() && x.type().ElementCount() != 0)) return true;
  return Verdict::No("the sizes of x are not fixed");
}

Value* EmitGemm(Rewriter& rewriter, Value* x, Value* w, Value* bias) {
  if (x->rank() == 2) return rewriter.Emit("Gemm", {x, w, bias});
  Value* rows = rewriter.Emit("Reshape", {x, rewriter.IntList({-1, x->dim(-1).number()})});
  Ints shape = x->type().FixedShape().value_or(Ints{1});
  shape.back() = -1;
  return rewriter.Emit("Reshape",
                       {rewriter.Emit("Gemm", {rows, w, bias}), rewriter.IntList(shape)});
}

Rule BiasedMatMulAsGemm() {
  Rule rule("biased_matmul_as_gemm", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const Var x = rule.Value("x"), w = rule.Value("w"), bias = rule.Value("bias");
  rule.Root("Add", {rule.Node("MatMul", {x, w}), bias});
  rule.Where([=](const Match& m) {
    return IsRespeltAs(m, "Gemm", m[w]) && IsConstantOrDequantized(*m[bias]);
  });
  rule.Require("rows_of_a_matrix",
               [=](const Match& m) { return CanBeGemm(*m[x], *m[w], m[bias]); });
  rule.Replace(
      [=](const Match& m, Rewriter& rewriter) { return EmitGemm(rewriter, m[x], m[w], m[bias]); });
  return rule;
}

Rule MatMulAsGemm() {
  Rule rule("matmul_as_gemm", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const Var x = rule.Value("x"), w = rule.Value("w");
  rule.Root("MatMul", {x, w});
  rule.Where([=](const Match& m) {
    return IsRespeltAs(m, "Gemm", m[w]) && !ProfileOf(m.target())->Has("MatMul") &&
           !accelerator::IsBiasedMatMul(m.root());
  });
  rule.Require("rows_of_a_matrix",
               [=](const Match& m) { return CanBeGemm(*m[x], *m[w], nullptr); });
  rule.Replace(
      [=](const Match& m, Rewriter& rewriter) { return EmitGemm(rewriter, m[x], m[w], nullptr); });
  return rule;
}

Value* TransposedWeights(Rewriter& rewriter, const Node& dequantize) {
  const Value& levels = *dequantize.input(0);
  Value* transposed = rewriter.Constant(Transposed(*levels.constant(), {1, 0}), levels.name());
  Attributes changes;
  if (!accelerator::IsPerTensor(dequantize))
    changes = {{"axis", 1 - NormalizeAxis(dequantize.Int("axis"), 2)}};
  return rewriter.Clone(dequantize, WithOperand(dequantize, 0, transposed), changes).output();
}

Rule GemmAsMatMul() {
  Rule rule("gemm_as_matmul", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const Var x = rule.Value("x"), w = rule.Value("w");
  rule.Root("Gemm", {x, w, rule.Rest()});
  rule.Where([=](const Match& m) {
    return IsRespeltAs(m, "MatMul", m[w]) && !ProfileOf(m.target())->Has("Gemm");
  });
  rule.Require("plain_layer", [=](const Match& m) -> Verdict {
    const Node &gemm = m.root(), &weights = *m[w]->producer();
    const Value* bias = gemm.input(2);
    if (gemm.Int("transA") != 0) return Verdict::No("it transposes its first operand");
    if (gemm.Float("alpha") != 1 || (bias && gemm.Float("beta") != 1))
      return Verdict::No("it scales its product or its bias");
    if (bias && !IsConstantOrDequantized(*bias)) return Verdict::No("its bias is computed");
    if (gemm.Int("transB") == 0 || (weights.input(0)->constant() && weights.Int("block_size") == 0))
      return true;
    return Verdict::No("it transposes weights that are computed, or are in blocks");
  });
  rule.Require(kPiecesFit, [](const Match& m) {
    return m.root().input(2) ? HasAll(*ProfileOf(m.target()), {"Add"}) : Verdict(true);
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const bool transposes = m.root().Int("transB") != 0;
    Value* product = rewriter.Emit(
        "MatMul", {m[x], transposes ? TransposedWeights(rewriter, *m[w]->producer()) : m[w]});
    Value* bias = m.root().input(2);
    return bias ? rewriter.Emit("Add", {product, bias}) : product;
  });
  return rule;
}

}  // namespace

PassDef ProductLegalizePass() {
  return PassDef("product_legalize_pass",
                 "Spells a quantised matrix product and its bias as a Gemm or as a MatMul, "
                 "whichever the chip has.")
      .Example("MatMul(DQ(x), DQ(w)) + bias", "Gemm(DQ(x), DQ(w), bias)")
      .Applies({BiasedMatMulAsGemm(), MatMulAsGemm(), GemmAsMatMul()});
}

}  // namespace tenon::legalize
