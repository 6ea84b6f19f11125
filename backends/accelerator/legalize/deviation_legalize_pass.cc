// Rewrites sqrt(mean(x²)) and sqrt(sum(x²)) so that x² cannot overflow float16: x is divided by its
// largest magnitude before it is squared, which reduce_legalize_pass would not do.
//
// It also keeps a divisor's epsilon from rounding to zero. float16 has no 1e-12, so a line of zeros
// would otherwise give 0 / 0.
#include <algorithm>
#include <cmath>

#include "backends/accelerator/judge.h"
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/legalize/sums.h"
#include "backends/accelerator/narrowing.h"
#include "ops/op_def.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

// The smallest float16 above zero.
constexpr double kLeastHalf = 0x1p-24;

Rule RootOfSquares(const Accelerator& accelerator, const Ranges& ranges) {
  const Profile& profile = *accelerator.profile;
  Rule rule("root_of_squares", Numerics::kReassociates);
  rule.IgnoreMagnifiers();
  const Var x = rule.Value("x"), two = rule.Value("exponent"), epsilon = rule.Value("epsilon");
  const Var squares =
      rule.AnyOf({rule.Shared(rule.Node("Mul", {x, x})), rule.Shared(rule.Node("Pow", {x, two}))});
  const NodeVar reduction =
      rule.Shared(rule.Node({"ReduceMean", "ReduceSum"}, {squares, rule.OptionalValue("axes")}));
  const Var least = rule.Value("least");
  rule.Root("Sqrt", {rule.AnyOf({reduction, rule.Shared(rule.Node("Add", {reduction, epsilon})),
                                 rule.Shared(rule.Node({"Max", "Clip"}, {reduction, least}))})});

  rule.Where(IsSplatOf(two, 2));
  rule.Where([=, &accelerator, &profile, &ranges](const Match& m) {
    const auto is_guard = [&](Var v) { return !m.Has(v) || SplatValue(m[v]).value_or(-1) >= 0; };
    return is_guard(epsilon) && is_guard(least) &&
           (!m.Has(two) || BroadcastsInto(m[two]->type(), m[x]->type())) &&
           SameShape(m[reduction]->type(), m.root().output()->type()) &&
           MayGoToDevice(m.node(reduction), accelerator) && MayGoToDevice(m.root(), accelerator) &&
           !Judge(profile, m.node(reduction), &ranges).Fits();
  });
  rule.Require("fixed_sizes", [=](const Match& m) -> Verdict {
    try {
      for (const int64_t axis : ReducedAxes(m.node(reduction)))
        NeedSmallTable({Fixed(m[x]->dim(axis))});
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
    const PieceEmitter::Setting setting = {profile, m.evaluator(), ranges, node};
    PieceEmitter emitter(rw, node, setting);
    const Ints axes = ReducedAxes(node);
    double terms = 1;
    for (const int64_t axis : node.Is("ReduceSum") ? axes : Ints())
      terms *= static_cast<double>(Fixed(m[x]->dim(axis)));
    const double added = SplatValue(m[epsilon]).value_or(0);
    const ScaledNorm root = RootMeanSquare(emitter, emitter.Use(m[x]), axes, added / terms);
    Expr y = Scaled(root.norm, std::sqrt(terms)) * root.scale;
    // An epsilon that underflows even when scaled is stated again, as the bound that it implies.
    const bool vanishes = added / terms < std::pow(kSmallestHalf, 3);
    const double bound = SplatValue(m[least]).value_or(vanishes ? added : 0);
    if (bound > 0) y = y.Apply("Max", {std::sqrt(bound)});
    const bool keeps_axes = node.Int("keepdims") != 0;
    return (keeps_axes ? y : y.Squeeze(axes)).value();
  });
  return rule;
}

// Whether it is a sum with, or is bounded by, a constant that is too small for float16.
bool HasVanishingGuard(const Value& divisor) {
  const Node* node = divisor.producer();
  while (node && (node->Is("Expand") || Has(*node, Trait::kReshapes)))
    node = node->input(0)->producer();
  if (!node || !(node->Is("Add") || node->Is("Max") || node->Is("Clip"))) return false;
  return std::ranges::any_of(node->inputs(), [](const Value* input) {
    const double guard = SplatValue(input).value_or(0);
    return guard > 0 && guard < kLeastHalf;
  });
}

// Rounds such a divisor up where the chip would round it to zero, which leaves a dividend of 0
// as it was. No other divisor changes.
void KeepDivisorsAboveZero(const Accelerator& accelerator, PassContext& context) {
  if (!accelerator.profile->Has("Max")) return;
  const Ranges ranges(context.model(), context.environment().calibration,
                      context.environment().runner);
  Rewriter& rw = context.rewriter();
  rw.ForEachNode([&](Node& node) {
    if (!node.Is("Div") || !MayGoToDevice(node, accelerator)) return;
    Value* const input = node.input(1);
    if (!HasVanishingGuard(*input)) return;
    const double low = ranges.Proved(*input).low;
    if (low <= 0 || low >= kLeastHalf) return;
    // Such a node stays on the host.
    if (accelerator::FindLoss(DType::kFloat16, node, ranges)) return;
    rw.Replace(node, [&] {
      const PieceEmitter::Setting setting = {*accelerator.profile, context.evaluator(), ranges,
                                             node};
      PieceEmitter m(rw, node, setting);
      const Expr divisor = m.input(1);
      const Expr dividend =
          m.Assume(m.input(0), {0, 0}, "only 0 may be divided by a number that underflows", divisor,
                   {0, kLeastHalf});
      return ValuesOf({dividend / divisor.Apply("Max", {kLeastHalf})});
    });
  });
}

}  // namespace

PassDef DeviationLegalizePass() {
  return PassDef("deviation_legalize_pass",
                 "Scales before squaring, where a float16 chip refuses the mean or sum of squares "
                 "under a square root, and keeps a divisor's epsilon from rounding to zero.")
      .Example("Sqrt(ReduceMean(x * x))",
               "s * Sqrt(MatMul(u * u, 1/n)), for u = x / s, s = ReduceMax(Abs(x))")
      .Runs(Numerics::kReassociates, {"fixed_sizes", kPiecesFit}, [](PassContext& context) {
        const Accelerator accelerator = AcceleratorOf(context.environment());
        if (!accelerator.profile || accelerator.profile->float_type != DType::kFloat16) return;
        const Ranges& ranges = context.Get<Ranges>();
        context.ApplyRules({RootOfSquares(accelerator, ranges)});
        KeepDivisorsAboveZero(accelerator, context);
      });
}

}  // namespace tenon::legalize
