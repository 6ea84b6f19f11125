// PyTorch's attention scales the queries and the keys, each by a square root. One scale does:
//   MatMul(a * s, b * t) = MatMul(a * (s * t), b)
#include <cmath>

#include "passes/movement/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// Scales within this factor of 1 bring no value of ordinary size near the ends of float32's range.
constexpr double kModerate = 1 << 16;

Rule BothFactorsScaled() {
  Rule rule("both_factors_scaled", Numerics::kReassociates);
  const Var a = rule.Value("a"), s = rule.Value("s"), b = rule.Value("b"), t = rule.Value("t");
  rule.Root("MatMul", {rule.Node("Mul", {a, s}), rule.Node("Mul", {b, t})});
  rule.Where([=](const Match& m) {
    return IsFloat(m[a]->dtype()) && SplatValue(m[s]) && SplatValue(m[t]) &&
           BroadcastsInto(m[s]->type(), m[a]->type()) && BroadcastsInto(m[t]->type(), m[b]->type());
  });
  rule.Require("wide_range", [=](const Match& m) -> Verdict {
    if (m[a]->dtype() == DType::kFloat16)
      return Verdict::No("in float16 two scales keep the range");
    for (const Var scale : {s, t}) {
      const double size = std::abs(*SplatValue(m[scale]));
      if (!(size > 1 / kModerate && size < kModerate)) {
        return Verdict::No(Format("the scale '{}' is {}", m[scale]->name(), size));
      }
    }
    return true;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Value* both = rw.Scalar(m[a]->dtype(), *SplatValue(m[s]) * *SplatValue(m[t]));
    return rw.Emit("MatMul", {rw.Emit("Mul", {m[a], both}), m[b]});
  });
  return rule;
}

}  // namespace

PassDef MatmulScalePass() {
  return PassDef("matmul_scale_pass", "Scales one factor of a product, where both were scaled.")
      .Example("MatMul(Mul(q, 0.5), Mul(k, 0.5))", "MatMul(Mul(q, 0.25), k)")
      .Applies({BothFactorsScaled()});
}

}  // namespace tenon::movement
