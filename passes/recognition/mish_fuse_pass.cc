//   softplus(x) = log(1 + exp(x))        mish(x) = x tanh(softplus(x))

#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

Rule Softplus() {
  Formula rule("softplus");
  const Var x = rule.Value("x");
  rule.Root("Log", {rule.Plus(rule.Node("Exp", {x}), 1)});

  rule.RequireNumbers(x);
  RequireOperator(rule, "Softplus", x);
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Softplus", {m[x]}); });
  return rule;
}

// PyTorch takes x itself above a threshold. From 15 on, that is what softplus rounds to in float32.
Rule GuardedSoftplus() {
  constexpr double kLinearFrom = 15;
  Formula rule("guarded_softplus");
  const Var x = rule.Value("x"), threshold = rule.Parameter("the threshold");
  const NodeVar softplus = rule.Shared(rule.Node("Softplus", {x}));
  rule.Root("Where", {rule.Shared(rule.Node("Greater", {x, threshold})), x, softplus});

  rule.RequireNumbers(x);
  rule.Require("high_threshold", [=](const Match& m) -> Verdict {
    if (*SplatValue(m[threshold]) >= kLinearFrom) return true;
    return Verdict::No(Format("softplus still differs from x at {}", *SplatValue(m[threshold])));
  });
  RequireOperator(rule, "Softplus", x);
  rule.Replace([=](const Match& m, Rewriter&) { return m[softplus]; });
  return rule;
}

Rule Mish() {
  Rule rule("mish", Numerics::kReassociates);
  const Var x = rule.Value("x");
  rule.Root("Mul", {rule.Node("Tanh", {rule.Node("Softplus", {x})}), x});

  RequireOperator(rule, "Mish", x);
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("Mish", {m[x]}); });
  return rule;
}

}  // namespace

PassDef MishFusePass() {
  return PassDef("mish_fuse_pass", "Finds Softplus and Mish.")
      .Example("x * Tanh(Log(Exp(x) + 1))", "Mish(x)")
      .Applies({Softplus(), GuardedSoftplus(), Mish()});
}

}  // namespace tenon::recognition
