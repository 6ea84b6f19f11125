// A product with constant weights becomes a tenon.FullyConnected, which then absorbs, in this
// order, a bias, a residual and an activation. So does a tenon.BlockedMatMul.

#include <llvm/ADT/DenseMap.h>

#include <memory>

#include "eval/indexing.h"
#include "ops/fused/blocked_matmul.h"
#include "passes/lowering/epilogue_rules.h"
#include "passes/lowering/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr const char* kFused = "tenon.FullyConnected";
constexpr size_t kBias = 2;

// A constant with one number per column of `result`, which adding it does not enlarge.
bool IsBiasFor(const Value& bias, const Value& result) {
  const Tensor* values = bias.constant();
  return values && values->rank() >= 1 && values->rank() <= result.rank() &&
         values->size() == values->dim(-1) && result.dim(-1) == values->size();
}

Value* AsList(Rewriter& rewriter, Value* bias) {
  if (!bias || bias->rank() == 1) return bias;
  return rewriter.Constant(bias->constant()->Reshaped({bias->constant()->size()}), bias->name());
}

// The rule serves one run of the pass, in which a shared weight is transposed once.
Rule FromProduct() {
  const auto transposes = std::make_shared<llvm::DenseMap<const Value*, Value*>>();
  Rule rule("product_to_fully_connected", Numerics::kExact);
  const Var x = rule.Value("x"), w = rule.Value("w"), bias = rule.OptionalValue("bias");
  const NodeVar product = rule.Root({"MatMul", "Gemm"}, {x, w, bias});

  // A product of two computed values is something else.
  rule.Where(IsConstant({w}));
  rule.Require("target_runs_fused_operators", TargetRuns(kFused, x));
  rule.Require("float_operands", HasFloatType(x));
  rule.Require("weights_are_a_matrix", HasRank(w, 2));
  rule.Require("plain_product", [=](const Match& m) -> Verdict {
    const Node& node = m.root();
    if (node.Is("MatMul")) return true;
    if (node.Int("transA") != 0) return Verdict::No("x is transposed");
    if (m[x]->rank() != 2) return Verdict::No("x may be a vector, which Gemm takes for a row");
    const bool unscaled = node.Float("alpha") == 1 && (!m.Has(bias) || node.Float("beta") == 1);
    return unscaled ? Verdict(true) : Verdict::No("alpha or beta is not 1");
  });
  rule.Require("bias_is_a_constant_row", [=](const Match& m) {
    if (!m.Has(bias) || IsBiasFor(*m[bias], *m[product])) return Verdict(true);
    return Verdict::No(Format("{} is {}", Describe(*m[bias]), ToString(m[bias]->type())));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Values inputs = {m[x], m[w]};
    if (m.root().IntOr("transB", 0) != 0) {
      Value*& transposed = (*transposes)[m[w]];
      if (!transposed || !transposed->constant())
        transposed = rewriter.Constant(Transposed(m.Constant(w), {1, 0}), m[w]->name());
      inputs[1] = transposed;
    }
    if (m.Has(bias)) inputs.push_back(AsList(rewriter, m[bias]));
    return rewriter.Emit(kFused, inputs);
  });
  return rule;
}

Rule AbsorbBias(const OpNames& layers) {
  Rule rule("absorb_bias", Numerics::kReassociates);
  const NodeVar layer = rule.Node(layers, {rule.Rest()});
  const Var bias = rule.Value("bias");
  rule.Root("Add", {layer, bias});

  rule.Where([=](const Match& m) {
    return !m.node(layer).input(kBias) && IsBiasFor(*m[bias], *m[layer]);
  });
  rule.Require("ends_in_sum", EndsInSum(layer));
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return WithOperand(rewriter, kFused, m.node(layer), kBias, AsList(rewriter, m[bias]));
  });
  return rule;
}

}  // namespace

PassDef FcElementwiseAddActFusePass() {
  return PassDef("fc_elementwise_add_act_fuse_pass",
                 "Joins a product with constant weights, its bias, a residual and an activation.")
      .Example("Gelu(Add(MatMul(x, w), b))", "tenon.FullyConnected<activation = Gelu>(x, w, b)")
      .Applies([](const Options&) -> Rules {
        const OpNames layers = {kFused, blocked_matmul::kOp};
        return {FromProduct(), AbsorbBias(layers), AbsorbResidual(layers, kFused),
                AbsorbActivation(layers, kFused)};
      });
}

}  // namespace tenon
