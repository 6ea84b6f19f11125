//   hard_sigmoid(x) = clip(alpha x + beta, 0, 1),  and  clip(x + 3, 0, 6) / 6  is one of them
//   hard_swish(x)   = x hard_sigmoid(x),  with alpha = 1/6 and beta = 1/2
// HardSigmoid is found first, so that an opset without HardSwish gains too.

#include <cmath>

#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

constexpr double kSixth = 1.0 / 6;

// `v`, held between 0 and `top`.
Var Clipped(Formula& rule, Var v, double top) {
  const Var low = rule.Number(0), high = rule.Number(top);
  const Var rectified = rule.AnyOf({rule.Node("Relu", {v}), rule.Node("Max", {v, low})});
  return rule.AnyOf({rule.Node("Clip", {v, low, high}), rule.Node("Min", {rectified, high}),
                     rule.Node("Relu", {rule.Node("Min", {v, high})})});
}

// The division by 6 may come after the gate has been applied.
Rule ShiftedRelu6() {
  Formula rule("shifted_relu6");
  const Var x = rule.Value("x"), gated = rule.Value("gated");
  const Var relu6 = Clipped(rule, rule.Plus(x, 3), 6);
  rule.Root(rule.Product(kSixth, {relu6}));
  rule.Root(rule.Product(kSixth, {relu6, gated}));

  rule.RequireNumbers(x);
  RequireOperator(rule, "HardSigmoid", x);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Value* gate = rw.Emit("HardSigmoid", {m[x]}, {{"alpha", kSixth}, {"beta", 0.5}});
    return m.Has(gated) ? rw.Emit("Mul", {m[gated], gate}) : gate;
  });
  return rule;
}

Rule ClippedLine() {
  Formula rule("clipped_line");
  const Var x = rule.Value("x"), beta = rule.Parameter("beta");
  const Var alpha = rule.Parameter("alpha"), divisor = rule.Parameter("the divisor");
  const Var scaled = rule.AnyOf({rule.Node("Mul", {x, alpha}), rule.Node("Div", {x, divisor})});
  rule.Root(Clipped(rule, rule.Node("Add", {scaled, beta}), 1));
  const auto slope = rule.Derive([=](const Match& m) {
    return static_cast<float>(SplatValue(m[alpha]).value_or(1) /
                              SplatValue(m[divisor]).value_or(1));
  });

  rule.Where([=](const Match& m) { return std::isnormal(m[slope]); });
  rule.RequireNumbers(x);
  RequireOperator(rule, "HardSigmoid", x);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("HardSigmoid", {m[x]}, {{"alpha", m[slope]}, {"beta", *SplatValue(m[beta])}});
  });
  return rule;
}

Rule HardSwish() {
  Rule rule("hard_swish", Numerics::kReassociates);
  const Var x = rule.Value("x");
  const NodeVar gate = rule.Node("HardSigmoid", {x});
  rule.Root("Mul", {gate, x});

  const auto has_usual_line = [=](const Match& m) -> Verdict {
    const float alpha = m.node(gate).Float("alpha"), beta = m.node(gate).Float("beta");
    const double stored = Tensor::Scalar(DType::kFloat16, kSixth).DoubleAt(0);
    const bool is_sixth =
        std::abs(alpha - kSixth) < 1e-6 || (m[x]->dtype() == DType::kFloat16 && alpha == stored);
    if (is_sixth && beta == 0.5) return true;
    return Verdict::No(Format("alpha and beta are {} and {}, not 1/6 and 1/2", alpha, beta));
  };
  rule.Require("constant_values",
               Demanding({{.var = gate, .attributes = {{"alpha", kSixth}}}}, has_usual_line));
  RequireOperator(rule, "HardSwish", x);
  rule.Replace([=](const Match& m, Rewriter& rw) { return rw.Emit("HardSwish", {m[x]}); });
  return rule;
}

}  // namespace

PassDef HardSwishFusePass() {
  return PassDef("hard_swish_fuse_pass", "Finds HardSigmoid and HardSwish.")
      .Example("x * Clip(x + 3, 0, 6) / 6", "HardSwish(x)")
      .Applies({ShiftedRelu6(), ClippedLine(), HardSwish()});
}

}  // namespace tenon::recognition
