// Gemm is a product of two matrices, either of which may be transposed, plus a term that broadcasts
// into the result:
//   MatMul(a, b) + c = Gemm(a, b, c)       MatMul(Transpose(a), b) = Gemm<transA = 1>(a, b)
#include "passes/weights/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Integers are left out because runtimes have no Gemm for them.
void RequireGemmOperands(Rule& rule, Var a, Var b) {
  rule.Require("matrices", AllOf({HasRank(a, 2), HasRank(b, 2)}));
  rule.Require("float_type", AllOf({HasFloatType(a), TargetHas("Gemm", a)}));
  rule.Require("not_quantized", [=](const Match& m) -> Verdict {
    const Node* dequantize = m[b]->ProducedBy("DequantizeLinear");
    if (!dequantize) return true;
    return Verdict::No(Format("runtimes fuse the product with {}", Describe(*dequantize)));
  });
}

Rule ProductPlusTerm() {
  Rule rule("product_plus_term", Numerics::kReassociates);
  const Var a = rule.Value("a"), b = rule.Value("b"), c = rule.Value("c");
  const NodeVar product = rule.Node({"MatMul", "Gemm"}, {a, b});
  rule.Root("Add", {product, c});
  rule.Where([=](const Match& m) { return m[c] != m[product]; });
  RequireGemmOperands(rule, a, b);
  rule.Require("term_fits_product", [=](const Match& m) -> Verdict {
    if (BroadcastsInto(m[c]->type(), m[product]->type())) return true;
    return Verdict::No(Format("'{}' is {}, but the product is {}", m[c]->name(),
                              ToString(m[c]->type()), ToString(m[product]->type())));
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Attributes attributes = m.node(product).attributes();
    attributes.Erase("beta");
    return rw.Emit("Gemm", {m[a], m[b], m[c]}, attributes);
  });
  return rule;
}

Rule TransposedFactor(size_t operand) {
  Rule rule("transposed_factor", Numerics::kReassociates);
  const Var a = rule.Value("a"), b = rule.Value("b"), c = rule.OptionalValue("c");
  std::vector<Var> operands = {a, b, c};
  const Var transposed = operands[operand] =
      rule.Shared(rule.Node("Transpose", {operands[operand]}));
  rule.Root({"MatMul", "Gemm"}, operands);
  rule.Where([=](const Match& m) {
    return m[transposed]->rank() == 2 && m.node(transposed).IntsOr("perm", {1, 0}) == Ints{1, 0};
  });
  RequireGemmOperands(rule, a, b);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const char* flag = operand == 0 ? "transA" : "transB";
    const Attributes flipped = {{flag, m.root().IntOr(flag, 0) == 0 ? 1 : 0}};
    return rw.Emit("Gemm", {m[a], m[b], m[c]}, m.root().attributes().With(flipped));
  });
  return rule;
}

}  // namespace

PassDef FcFusePass() {
  return PassDef("fc_fuse_pass",
                 "Makes one Gemm of a product of matrices, the Add after it and the Transposes "
                 "before it.")
      .Example("Add(MatMul(x, Transpose(w)), b)", "Gemm<transB = 1>(x, w, b)")
      .Applies({ProductPlusTerm(), TransposedFactor(0), TransposedFactor(1)});
}

}  // namespace tenon
