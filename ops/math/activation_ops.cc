// Activations. The decompositions are spelt as PyTorch exports them, which is the form that other
// runtimes recognise and fuse. In a formula a NaN fails every comparison, and so passes through.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

using In = const OperandRanges&;

constexpr Interval kNonPositive = {-kUnbounded, 0};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Softsign(double x) { return std::isinf(x) ? std::copysign(1.0, x) : x / (1 + std::abs(x)); }

// Of x times a gate in [0, 1], which for a negative x is never below `least`.
Interval Gated(const Interval& x, double least) {
  return Clamp(x * Interval{0, 1}, {least, kUnbounded});
}

// Of a function that is x above zero, and whose range below it is `below`.
Interval Rectified(const Interval& x, const Interval& below) {
  if (x.low >= 0) return x;
  return x.high <= 0 ? below : Hull(below, {0, x.high});
}

Interval Elu(const Interval& x, const Interval& alpha, const Interval& divisor) {
  return Rectified(x, alpha * Rising(Clamp(x, kNonPositive) / divisor, std::expm1));
}

Interval Leaky(const Interval& x, const Interval& slope) {
  return Rectified(x, Clamp(x, kNonPositive) * slope);
}

Interval SwishRange(In in) {
  const double alpha = in.node.Float("alpha");
  return Gated(in[0], alpha > 0 ? -0.279 / alpha : -kUnbounded);
}

void GeluTypes(TypeContext& context) {
  ExpectOneOf(context.node(), "approximate", {"none", "tanh"});
  Unary(kFloats)(context);
}

// In ONNX Runtime the slope may enlarge the result.
void PReluTypes(TypeContext& context) {
  context.SetTensor(0, SharedDType(context, kNumbers),
                    BroadcastShapes(context.In(0).shape, context.In(1).shape));
}

// The decomposition into `formula` of the node's operand.
OpDef::Decomposition Formula(Expr (*formula)(const Expr& x, const Node& node)) {
  return [formula](GraphBuilder& builder, const Node& node) {
    Emitter emitter(builder);
    return Values{formula(emitter.Use(node.input(0)), node).value()};
  };
}

Expr Real(const Expr& like, double value) {
  if (!IsFloat(like.dtype())) {
    throw Unimplemented("{} is not known to hold floats", Describe(*like.value()));
  }
  return like.emitter().Scalar(like.dtype(), value);
}

Expr Swish(const Expr& x, const Node& node) {
  const float alpha = node.Float("alpha");
  return x * (alpha == 1 ? x : x * Real(x, alpha)).Apply("Sigmoid");
}

Expr HardSwish(const Expr& x, const Node& /*node*/) {
  return x * x.Apply("HardSigmoid", {}, {{"alpha", 1.0 / 6}});
}

Expr Mish(const Expr& x, const Node& /*node*/) { return x * x.Apply("Softplus").Apply("Tanh"); }

Expr Gelu(const Expr& x, const Node& node) {
  const Expr half = Real(x, 0.5), one = Real(x, 1);
  if (node.String("approximate") == "none")
    return x * ((x / std::numbers::sqrt2).Apply("Erf") + one) * half;
  const Expr cubic = x + 0.044715 * (x * (x * x));
  return half * (x * (one + (std::sqrt(2 / std::numbers::pi) * cubic).Apply("Tanh")));
}

}  // namespace

void AddActivationOps(OpRegistry& ops) {
  const auto add = [&](const char* name, int64_t since) -> OpDef& {
    return ops.Add(name).Since(since).Inputs(1).With(Trait::kElementwise).Types(Unary(kFloats));
  };
  add("Relu", 1)
      .Types(Unary(kSignedNumbers))
      .Implements(RangeRule{[](In in) { return Clamp(in[0], {0, kUnbounded}); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(RoundingRule{NoiseFlow::kFlattens})
      .Implements(
          PointwiseFormula{.real = "{0} < 0.0f ? 0.0f : {0}", .integer = "{0} < 0 ? 0 : {0}"})
      .Implements(FusableActivation{});
  add("LeakyRelu", 1)
      .Attr("alpha", 0.01)
      .Implements(RangeRule{[](In in) { return Leaky(in[0], in.Attr("alpha")); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(PointwiseFormula{.real = "{0} < 0.0f ? {2} * {0} : {0}", .attributes = {"alpha"}})
      .Implements(FusableActivation{});
  add("PRelu", 1)
      .Inputs(2)
      .Types(PReluTypes)
      .Implements(RangeRule{[](In in) { return Leaky(in[0], in[1]); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(RoundingRule{NoiseFlow::kMixes})
      .Implements(PointwiseFormula{.real = "{0} < 0.0f ? {0} * {1} : {0}",
                                   .integer = "{0} < 0 ? (u64){0} * (u64){1} : (u64){0}"});
  add("ThresholdedRelu", 10)
      .Attr("alpha", 1.0)
      .Implements(RangeRule{[](In in) { return Gated(in[0], -kUnbounded); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(RoundingRule{NoiseFlow::kFlattens, ErrorGain::kThreshold})
      .Implements(PointwiseFormula{.real = "{0} > {2} ? {0} : 0.0f", .attributes = {"alpha"}});
  add("Shrink", 9)
      .Attr("bias", 0.0)
      .Attr("lambd", 0.5)
      .Types(Unary(kNumbers))
      .Implements(RoundingRule{NoiseFlow::kFlattens, ErrorGain::kThreshold})
      .Implements(PointwiseFormula{.real = "{0} < -{2} ? {0} + {3} : {0} > {2} ? {0} - {3} : 0.0f",
                                   .attributes = {"lambd", "bias"}});
  add("Elu", 1)
      .Attr("alpha", 1.0)
      .Implements(RangeRule{[](In in) { return Elu(in[0], in.Attr("alpha"), {1, 1}); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(PointwiseFormula{
          .real = "{0} < 0.0f ? {2} * expm1({0}) : {0}", .attributes = {"alpha"}, .costly = true})
      .Implements(FusableActivation{});
  add("Celu", 12)
      .Attr("alpha", 1.0)
      .Implements(RangeRule{[](In in) { return Elu(in[0], in.Attr("alpha"), in.Attr("alpha")); }})
      .Implements(PointwiseFormula{.real = "{0} < 0.0f ? {2} * expm1({0} / {2}) : {0}",
                                   .attributes = {"alpha"},
                                   .costly = true});
  add("Selu", 1)
      .Attr("alpha", 1.6732631921768188)
      .Attr("gamma", 1.0507010221481323)
      .Implements(
          RangeRule{[](In in) { return in.Attr("gamma") * Elu(in[0], in.Attr("alpha"), {1, 1}); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(PointwiseFormula{.real = "{3} * ({0} < 0.0f ? {2} * expm1({0}) : {0})",
                                   .attributes = {"alpha", "gamma"},
                                   .costly = true});
  add("Sigmoid", 1)
      .Implements(RangeRule{[](In in) { return Rising(in[0], Sigmoid); }})
      .Implements(PrecisionRole::kBounds)
      .Implements(RoundingRule{NoiseFlow::kFlattens})
      .Implements(PointwiseFormula{.real = "1.0f / (1.0f + exp(-{0}))", .costly = true})
      .Implements(FusableActivation{});
  add("Tanh", 1)
      .Implements(RangeRule{[](In in) { return Rising(in[0], std::tanh); }})
      .Implements(PrecisionRole::kBounds)
      .Implements(RoundingRule{NoiseFlow::kFlattens})
      .Implements(PointwiseFormula{.real = "tanh({0})", .costly = true})
      .Implements(FusableActivation{});
  add("HardSigmoid", 1)
      .Attr("alpha", 0.2)
      .Attr("beta", 0.5)
      .Implements(RangeRule{
          [](In in) { return Clamp(in[0] * in.Attr("alpha") + in.Attr("beta"), {0, 1}); }})
      .Implements(PrecisionRole::kBounds)
      .Implements(RoundingRule{NoiseFlow::kFlattens})
      .Implements(PointwiseFormula{.real = "min_nan(max_nan({2} * {0} + {3}, 0.0f), 1.0f)",
                                   .attributes = {"alpha", "beta"}})
      .Implements(FusableActivation{});
  add("Softplus", 1)
      .Implements(RangeRule{[](In in) { return Rising(in[0], Softplus); }})
      .Implements(PrecisionRole::kSensitive)
      .Implements(PointwiseFormula{.real = "(max_nan({0}, 0.0f) + log1p(exp(-fabs({0}))))",
                                   .costly = true});
  add("Softsign", 1)
      .Implements(RangeRule{[](In in) { return Rising(in[0], Softsign); }})
      .Implements(PrecisionRole::kBounds)
      .Implements(PointwiseFormula{.real = "{0} / (1.0f + fabs({0}))", .costly = true});
  add("Swish", 24)
      .Attr("alpha", 1.0)
      .Decomposes(Formula(Swish))
      .Implements(RangeRule{SwishRange})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(PointwiseFormula{
          .real = "{0} / (1.0f + exp(-{2} * {0}))", .attributes = {"alpha"}, .costly = true})
      .Implements(FusableActivation{});
  add("HardSwish", 14)
      .Decomposes(Formula(HardSwish))
      .Implements(RangeRule{[](In in) { return Gated(in[0], -0.375); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(RoundingRule{NoiseFlow::kFlattens})
      .Implements(
          PointwiseFormula{.real = "{0} * min_nan(max_nan({0} * 0.16666667f + 0.5f, 0.0f), 1.0f)"})
      .Implements(FusableActivation{});
  add("Mish", 18)
      .Decomposes(Formula(Mish))
      .Implements(RangeRule{[](In in) { return Gated(in[0], -0.309); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(PointwiseFormula{
          .real = "{0} * tanh((max_nan({0}, 0.0f) + log1p(exp(-fabs({0})))))", .costly = true});
  add("Gelu", 20)
      .Attr("approximate", "none")
      .Types(GeluTypes)
      .Decomposes(Formula(Gelu))
      .Implements(RangeRule{[](In in) { return Gated(in[0], -0.171); }})
      .Implements(PrecisionRole::kArithmetic)
      .Implements(
          PointwiseFormula{.real = "0.5f * {0} * (1.0f + erf({0} * 0.70710678f))", .costly = true})
      .Implements(FusableActivation{});
}

}  // namespace tenon::math
