// When ONNX Runtime loads a model, it fuses an Add and the LayerNormalization that reads it into a
// SkipLayerNormalization. On a CPU that takes longer than the two did. It leaves a Sum alone.

#include "passes/contrib/passes.h"

namespace tenon {
namespace {

Rule ResidualSum() {
  Rule rule("residual_sum", Numerics::kExact);
  const Var x = rule.Value("x"), skip = rule.Value("skip");
  const NodeVar sum = rule.Root("Add", {x, skip});

  // A constant is a bias, which ONNX Runtime fuses with the layer before.
  rule.Where([=](const Match& m) {
    return m[sum]->dtype() == DType::kFloat32 && !m[x]->constant() && !m[skip]->constant();
  });
  rule.Where([=](const Match& m) {
    for (const Use& use : m[sum]->uses()) {
      if (use.user().Is("LayerNormalization")) return true;
    }
    return false;
  });
  // Before opset 8, a Sum does not broadcast.
  rule.Where([=](const Match& m) { return m.CanWrite("Expand", DType::kFloat32); });
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Sum", {m[x], m[skip]}); });
  return rule;
}

}  // namespace

PassDef ResidualSumPass() {
  return PassDef("residual_sum_pass",
                 "Writes a residual Add before a layer normalisation as a Sum, which ONNX Runtime "
                 "does not fuse into an operator that is slower on a CPU.")
      .Example("LayerNormalization(Add(x, skip))", "LayerNormalization(Sum(x, skip))")
      .Applies({ResidualSum()});
}

}  // namespace tenon
