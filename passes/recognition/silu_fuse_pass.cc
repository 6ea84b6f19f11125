//   swish(x) = x sigmoid(alpha x),  which for alpha = 1 is SiLU: x / (1 + exp(-x))

#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"

namespace tenon::recognition {
namespace {

Rule Swish() {
  Formula rule("swish");
  const Var x = rule.Value("x"), alpha = rule.Parameter("alpha");
  const Var sigmoid = rule.Node("Sigmoid", {rule.AnyOf({x, rule.Node("Mul", {x, alpha})})});
  rule.Root("Mul", {sigmoid, x});
  rule.Root("Div", {x, rule.Plus(rule.Node("Exp", {rule.Node("Neg", {x})}), 1)});

  rule.RequireNumbers(x);
  RequireOperator(rule, "Swish", x);
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const double slope = SplatValue(m[alpha]).value_or(1);
    return rw.Emit("Swish", {m[x]}, slope == 1 ? Attributes{} : Attributes{{"alpha", slope}});
  });
  return rule;
}

}  // namespace

PassDef SiluFusePass() {
  return PassDef("silu_fuse_pass", "Finds SiLU, and Swish with any slope.")
      .Example("x * Sigmoid(x)", "Swish(x)")
      .Applies({Swish()});
}

}  // namespace tenon::recognition
