// A residual connection and the normalisation after it, in one pass over each row. In a pre-norm
// network the sum goes on to the next connection, so it can be a result too.

#include "passes/transformer/norm_of_sum.h"
#include "passes/transformer/passes.h"

namespace tenon::transformer {
namespace {

Rule SkipLayerNorm() {
  Rule rule("skip_layernorm", Numerics::kReassociates);
  const Var x = rule.Value("x"), skip = rule.Value("skip");
  const NormOfSum norm(rule, rule.Node("Add", {x, skip}));

  // A constant is a bias, which is better left to the layer before.
  rule.Where([=](const Match& m) { return !m[x]->constant() && !m[skip]->constant(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return norm.Fuse(m, rw, "tenon.SkipLayerNorm", {m[x], m[skip]});
  });
  return rule;
}

}  // namespace

PassDef SkipLayernormFusePass() {
  return PassDef("skip_layernorm_fuse_pass",
                 "Fuses a residual Add with the layer or RMS normalisation that reads it.")
      .Example("LayerNormalization(x + skip, scale, bias)",
               "tenon.SkipLayerNorm(scale, bias, x, skip)")
      .Applies({SkipLayerNorm()});
}

}  // namespace tenon::transformer
