// Computes a quantisation and its inverse in floats, for a chip that refuses their integers:
//
//   DQ(Q(x, s, z), s, z) = Clip(Round(x / s), lowest - z, highest - z) * s
//
// Each step is one that Q or DQ takes, and float32 holds every level, so the values are the same.
// The chip then runs the model in one part, where it would have a part for each layer.
#include "backends/accelerator/legalize/legalizer.h"
#include "backends/accelerator/qdq.h"
#include "rewrite/rule.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

using accelerator::Grid, accelerator::GridOf;

Rule FakeQuantize(const Accelerator& accelerator) {
  const Profile& profile = *accelerator.profile;
  Rule rule("fake_quantize", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar levels = rule.Shared(rule.Node(accelerator::kQuantize, {x, rule.Rest()}));
  rule.Root(accelerator::kDequantize, {levels, rule.Rest()});
  rule.Where([&, levels](const Match& m) {
    return MayGoToDevice(m.root(), accelerator) && MayGoToDevice(m.node(levels), accelerator) &&
           !(Judge(profile, m.root()).Fits() && Judge(profile, m.node(levels)).Fits());
  });
  rule.Require("one_grid", [=](const Match& m) -> Verdict {
    const std::optional<Grid> grid = GridOf(&m.root());
    if (grid && grid == GridOf(&m.node(levels))) return true;
    return Verdict::No("the two do not share one constant float32 scale and zero point");
  });
  rule.Require("computes_in_float32", [&](const Match&) -> Verdict {
    if (profile.float_type == DType::kUnknown || profile.float_type == DType::kFloat32) return true;
    return Verdict::No(Format("{} would round to other levels", ToString(profile.float_type)));
  });
  rule.Require(kPiecesFit,
               [&](const Match&) { return HasAll(profile, {"Clip", "Div", "Mul", "Round"}); });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Grid grid = GridOf(&m.root()).value_or(Grid());
    const auto number = [&](double value) { return rewriter.Scalar(DType::kFloat32, value); };
    const auto zero = static_cast<double>(grid.zero_point);
    Value* scale = number(grid.scale);
    Value* steps = rewriter.Emit("Round", {rewriter.Emit("Div", {m[x], scale})});
    Value* clipped = rewriter.Emit(
        "Clip", {steps, number(Lowest(grid.dtype) - zero), number(Highest(grid.dtype) - zero)});
    return rewriter.Emit("Mul", {clipped, scale});
  });
  return rule;
}

}  // namespace

PassDef FakeQuantLegalizePass() {
  return PassDef("fake_quant_legalize_pass",
                 "Rounds in floats, for a chip that refuses the type or the zero point of a "
                 "QuantizeLinear and its DequantizeLinear.")
      .Example("DQ(Q(x, s, uint8 3), s, uint8 3)", "Clip(Round(x / s), -3, 252) * s")
      .Runs(Numerics::kExact, {"one_grid", "computes_in_float32", kPiecesFit},
            [](PassContext& context) {
              const Accelerator accelerator = AcceleratorOf(context.environment());
              if (accelerator.profile && !accelerator.profile->quantized)
                context.ApplyRules({FakeQuantize(accelerator)});
            });
}

}  // namespace tenon::legalize
