// Cast(Cast(x, middle), to) = Cast(x, to), if the middle type holds every value that x can have.
#include "passes/cleanup/passes.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Sizes are taken to fit int32, as they are wherever values are tracked.
bool LosesNothing(const Value& x, const Value& middle) {
  if (HoldsEveryValue(middle.dtype(), x.dtype())) return true;
  if (x.ProducedBy("Shape") && middle.dtype() == DType::kInt32) return true;
  return x.type().elements && x.type().elements == middle.type().elements;
}

Rule CastOfCast() {
  Rule rule("cast_of_cast", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar middle = rule.Shared(rule.Node("Cast", {x}));
  const NodeVar last = rule.Root("Cast", {middle});
  // How a number is spelt as a string depends on its type.
  rule.Where([=](const Match& m) {
    return IsComputable(m[x]->dtype()) && IsComputable(m[last]->dtype());
  });
  rule.Require("lossless_middle_type", [=](const Match& m) -> Verdict {
    if (LosesNothing(*m[x], *m[middle])) return true;
    return Verdict::No(
        Format("{} does not hold every {}", ToString(m[middle]->dtype()), ToString(m[x]->dtype())));
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return m[x]->dtype() == m[last]->dtype() ? m[x] : rw.Clone(m.root(), {m[x]}).output();
  });
  return rule;
}

}  // namespace

PassDef CastChainPass() {
  return PassDef("cast_chain_pass", "Skips the first of two Casts if it loses nothing.")
      .Example("Cast<float32>(Cast<int64>(mask))", "Cast<float32>(mask)")
      .Applies({CastOfCast()});
}

}  // namespace tenon
