// The root of a mean or sum of squares, in a norm that no pass has recognised or on its own. Left
// to reduce_legalize_pass, its squares would be taken unscaled.
#include <cmath>

#include "backends/accelerator/judge.h"
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

Rule RootOfSquares(const Accelerator& accelerator, const Ranges& ranges) {
  const Profile& profile = *accelerator.profile;
  Rule rule("root_of_squares", Numerics::kReassociates);
  const Var x = rule.Value("x"), two = rule.Value("exponent"), epsilon = rule.Value("epsilon");
  const Var squares =
      rule.AnyOf({rule.Shared(rule.Node("Mul", {x, x})), rule.Shared(rule.Node("Pow", {x, two}))});
  const NodeVar reduction =
      rule.Shared(rule.Node({"ReduceMean", "ReduceSum"}, {squares, rule.OptionalValue("axes")}));
  rule.Root("Sqrt", {rule.AnyOf({reduction, rule.Shared(rule.Node("Add", {reduction, epsilon}))})});

  rule.Where(IsSplatOf(two, 2));
  rule.Where([=, &accelerator, &profile, &ranges](const Match& m) {
    const bool adds_little = !m.Has(epsilon) || SplatValue(m[epsilon]).value_or(-1) >= 0;
    return adds_little && (!m.Has(two) || BroadcastsInto(m[two]->type(), m[x]->type())) &&
           SameShape(m[reduction]->type(), m.root().output()->type()) &&
           MayGoToDevice(m.node(reduction), accelerator) && MayGoToDevice(m.root(), accelerator) &&
           !Judge(profile, m.node(reduction), &ranges).Fits();
  });
  rule.Require("fixed_sizes", [=](const Match& m) -> Verdict {
    try {
      for (const int64_t axis : ReducedAxes(m.node(reduction))) Fixed(m[x]->dim(axis));
      return true;
    } catch (const Refusal& refusal) {
      return Verdict::No(refusal.reason);
    }
  });
  rule.Require(kPiecesFit, [&profile](const Match&) {
    return HasAll(profile, {"Abs", "Div", "MatMul", "Max", "Mul", "ReduceMax"});
  });

  rule.Replace([=, &profile, &ranges](const Match& m, Rewriter& rw) {
    const Node& node = m.node(reduction);
    const Mender::Setting setting = {profile, m.evaluator(), ranges, node};
    const Mender mender(rw, node, setting);
    const Ints axes = ReducedAxes(node);
    double terms = 1;
    for (const int64_t axis : node.Is("ReduceSum") ? axes : Ints())
      terms *= static_cast<double>(Fixed(m[x]->dim(axis)));
    const ScaledNorm root =
        RootMeanSquare(mender, m[x], axes, SplatValue(m[epsilon]).value_or(0) / terms);
    Value* y = mender.Emit("Mul", {mender.Scale(root.norm, std::sqrt(terms)), root.scale});
    const bool keeps_axes = node.Int("keepdims") != 0 || axes.empty();
    return keeps_axes ? y : mender.Emit("Squeeze", {y, mender.List(axes)});
  });
  return rule;
}

}  // namespace

PassDef DeviationLegalizePass(const Accelerator& accelerator) {
  return PassDef("deviation_legalize_pass",
                 "Scales before squaring, where a float16 chip refuses the mean or sum of squares "
                 "under a square root.")
      .Example("Sqrt(ReduceMean(x * x))",
               "s * Sqrt(MatMul(u * u, 1/n)), for u = x / s, s = ReduceMax(Abs(x))")
      .Runs(Numerics::kReassociates, {"fixed_sizes", kPiecesFit},
            [accelerator](PassContext& context) {
              if (!accelerator.profile || accelerator.profile->float_type != DType::kFloat16)
                return;
              const Ranges ranges(context.model(), accelerator.calibration,
                                  context.environment().runner);
              context.ApplyRules({RootOfSquares(accelerator, ranges)});
            });
}

}  // namespace tenon::legalize
