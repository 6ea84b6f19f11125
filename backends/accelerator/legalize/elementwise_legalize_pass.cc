// Elementwise operators out of more common ones, by formulas whose steps do not overflow where the
// result does not.
#include <cmath>
#include <map>
#include <numbers>

#include "backends/accelerator/legalize/legalizer.h"

namespace tenon::legalize {
namespace {

Expr Positive(PieceEmitter& m) { return m.input().Apply("Relu"); }

Expr Negative(PieceEmitter& m) { return m.input() - Positive(m); }

// max(x, 0) + alpha (exp(min(x, 0) / width) - 1).
Expr Elu(PieceEmitter& m, double width) {
  const Expr decay = Scaled(Negative(m), 1 / width).Apply("Exp") - 1;
  return Positive(m).Apply("Add", {Scaled(decay, m.node().Float("alpha"))});
}

Expr Gelu(PieceEmitter& m) {
  // Past this the gate is 0 or 1 in any precision, and from 41 on a cube overflows float16.
  constexpr double kSaturated = 10;
  const Expr x = m.input();
  Expr gate;
  if (m.node().String("approximate") == "none") {
    gate = (x / std::numbers::sqrt2).Apply("Erf");
  } else {
    const double slope = std::sqrt(2 / std::numbers::pi);
    const Expr u = m.InHalfPrecision() ? Clipped(x, Interval::Around0(kSaturated)) : x;
    const Expr factor = u * u * (0.044715 * slope) + slope;
    gate = (u * factor).Apply("Tanh");
  }
  return (x * 0.5).Apply("Mul", {gate + 1});
}

Expr Clip(PieceEmitter& m) {
  Expr y = m.input();
  if (m.input(1)) y = y.Apply("Max", {m.input(1)});
  return m.input(2) ? y.Apply("Min", {m.input(2)}) : y;
}

// Integer division rounds toward zero, which leaves a remainder with the dividend's sign.
Expr Mod(PieceEmitter& m) {
  const Expr x = m.input(0);
  const Expr y = m.input(1);
  Need("integer_remainder", IsInteger(x.dtype()), "a float quotient is too coarse");
  const Expr rest = x - x / y * y;
  if (m.node().Int("fmod") != 0 || !IsSigned(x.dtype())) return rest;
  const Expr is_opposed = rest * y.Apply("Sign") < 0;
  return Where(is_opposed, rest + y, rest);
}

// A divisor that is too large for the chip is two that are not.
Expr Div(PieceEmitter& m) {
  const Tensor* divisor = m.input(1).value()->constant();
  const double step = 1 / kSmallestHalf;
  Need("large_divisor",
       divisor && !m.input(0).value()->constant() &&
           Interval::Of(*divisor).Magnitude() <= step * Highest(m.profile().float_type),
       "its large constant is no divisor, or is too large even for two steps");
  return (m.input(0) / step).Apply("Div", {m.input(1) / step});
}

Exprs Legalize(PieceEmitter& emitter) {
  using M = PieceEmitter&;
  static const std::map<std::string_view, Expr (*)(M)> kFormulas = {
      {"Abs", [](M m) { return m.input().Apply("Max", {m.input().Apply("Neg")}); }},
      {"Celu", [](M m) { return Elu(m, m.node().Float("alpha")); }},
      {"Clip", Clip},
      {"Div", Div},
      {"Elu", [](M m) { return Elu(m, 1); }},
      {"Gelu", Gelu},
      {"HardSigmoid",
       [](M m) {
         return Clipped(Scaled(m.input(), m.node().Float("alpha")) + m.node().Float("beta"),
                        {0, 1});
       }},
      {"LeakyRelu",
       [](M m) {
         return Positive(m).Apply("Add", {Scaled(Negative(m), m.node().Float("alpha"))});
       }},
      {"Mod", Mod},
      {"Neg", [](M m) { return m.input() * -1; }},
      {"PRelu", [](M m) { return Positive(m).Apply("Add", {Negative(m) * m.input(1)}); }},
      {"Reciprocal", [](M m) { return 1 / m.input(); }},
      {"Relu", [](M m) { return m.input().Apply("Max", {0}); }},
      {"Selu", [](M m) { return Scaled(Elu(m, 1), m.node().Float("gamma")); }},
      {"Sigmoid", [](M m) { return (m.input() * 0.5).Apply("Tanh") * 0.5 + 0.5; }},
      {"Softplus",
       [](M m) {
         const Expr decay = m.input().Apply("Abs").Apply("Neg").Apply("Exp");
         return Positive(m).Apply("Add", {(decay + 1).Apply("Log")});
       }},
      {"Softsign", [](M m) { return m.input() / (m.input().Apply("Abs") + 1); }},
      {"ThresholdedRelu",
       [](M m) { return Where(m.input() > m.node().Float("alpha"), m.input(), 0); }},
      {"Xor", [](M m) { return Apply("Equal", m.inputs()).Apply("Not"); }},
  };
  return {kFormulas.at(emitter.node().op().id)(emitter)};
}

}  // namespace

Legalizer ElementwiseLegalizer() {
  using enum Aspect;
  return {
      "elementwise_legalize_pass",
      "Spells out the activations and other elementwise operators that a chip refuses.",
      "HardSigmoid(x)",
      "Clip(x * alpha + beta, 0, 1)",
      {"integer_remainder", "large_divisor"},
      Legalize,
      {{{"Abs", "Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Neg", "PRelu",
         "Reciprocal", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "ThresholdedRelu", "Xor"},
        {kOperator, kType}},
       {{"Clip", "Gelu"}, {kOpset, kConstant}},
       {{"Mod"}, {kOperator, kRange}},
       {{"Div"}, {kFloatRange}}}};
}

}  // namespace tenon::legalize
