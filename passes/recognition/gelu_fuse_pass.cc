//   gelu(x) = 0.5 x (1 + erf(x / sqrt(2)))
//           ~ 0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))

#include <cmath>
#include <numbers>

#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

// 1 + erf(x / sqrt(2)), which is also erfc(-x / sqrt(2)).
Var ErfGate(Formula& rule, Var x) {
  const double slope = 1 / std::numbers::sqrt2;
  const Var mirrored =
      rule.AnyOf({rule.Product(-slope, {x}), rule.Product(slope, {rule.Node("Neg", {x})})});
  return rule.AnyOf({rule.Plus(rule.Node("Erf", {rule.Product(slope, {x})}), 1),
                     rule.Node("Sub", {rule.Number(1), rule.Node("Erf", {mirrored})})});
}

// 1 + tanh(a x + a b x^3), with none, one or both of a and x taken out of the sum.
Var TanhGate(Formula& rule, Var x) {
  const double a = std::sqrt(2 / std::numbers::pi);
  const double b = 0.044715;
  const auto quadratic = [&](double c) {
    return rule.AnyOf({rule.Product(c, {x, x}), rule.Product(c, {rule.Power(x, 2)})});
  };
  const auto cubic = [&](double c) {
    return rule.AnyOf({rule.Product(c, {x, x, x}), rule.Product(c, {rule.Power(x, 3)}),
                       rule.Product(c, {rule.Power(x, 2), x})});
  };
  const Var argument = rule.AnyOf({rule.Product(a, {rule.Node("Add", {x, cubic(b)})}),
                                   rule.Product(a, {x, rule.Plus(quadratic(b), 1)}),
                                   rule.Product({x, rule.Plus(quadratic(a * b), a)}),
                                   rule.Node("Add", {rule.Product(a, {x}), cubic(a * b)})});
  return rule.Plus(rule.Node("Tanh", {argument}), 1);
}

Rule Gelu(bool with_tanh) {
  Formula rule(with_tanh ? "gelu_by_tanh" : "gelu_by_erf");
  const Var x = rule.Value("x"), gated = rule.Value("gated");
  rule.Root(rule.Product(0.5, {gated, with_tanh ? TanhGate(rule, x) : ErfGate(rule, x)}));

  rule.RequireNumbers(x);
  rule.Require("same_input", [=](const Match& m) -> Verdict {
    if (m[gated] == m[x]) return true;
    return Verdict::No(
        Format("the gate is made from '{}', but multiplies '{}'", m[x]->name(), m[gated]->name()));
  });
  RequireOperator(rule, "Gelu", x);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("Gelu", {m[x]}, with_tanh ? Attributes{{"approximate", "tanh"}} : Attributes{});
  });
  return rule;
}

}  // namespace

PassDef GeluFusePass() {
  return PassDef("gelu_fuse_pass", "Finds GELU, in its erf form or its tanh form.")
      .Example("x * (Erf(x / 1.41421) + 1) * 0.5", "Gelu(x)")
      .Applies({Gelu(/*with_tanh=*/false), Gelu(/*with_tanh=*/true)});
}

}  // namespace tenon::recognition
