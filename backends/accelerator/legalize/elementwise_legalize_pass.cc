// Elementwise operators out of more common ones, by formulas whose steps do not overflow where the
// result does not.
#include <cmath>
#include <map>
#include <numbers>

#include "backends/accelerator/legalize/legalizer.h"

namespace tenon::legalize {
namespace {

Value* Positive(PieceEmitter& m) { return m.Emit("Relu", {m.input()}); }

Value* Negative(PieceEmitter& m) { return m.Emit("Sub", {m.input(), Positive(m)}); }

// max(x, 0) + alpha (exp(min(x, 0) / width) - 1).
Value* Elu(PieceEmitter& m, double width) {
  Value* decay = m.Apply("Sub", m.Emit("Exp", {m.Scale(Negative(m), 1 / width)}), 1);
  return m.Emit("Add", {Positive(m), m.Scale(decay, m.node().Float("alpha"))});
}

Value* Gelu(PieceEmitter& m) {
  // Past this the gate is 0 or 1 in any precision, and from 41 on a cube overflows float16.
  constexpr double kSaturated = 10;
  Value* x = m.input();
  Value* gate = nullptr;
  if (m.node().String("approximate") == "none") {
    gate = m.Emit("Erf", {m.Apply("Div", x, std::numbers::sqrt2)});
  } else {
    const double slope = std::sqrt(2 / std::numbers::pi);
    Value* u = m.InHalfPrecision() ? m.Clip(x, Interval::Around0(kSaturated)) : x;
    Value* factor = m.Apply("Add", m.Scale(m.Emit("Mul", {u, u}), 0.044715 * slope), slope);
    gate = m.Emit("Tanh", {m.Emit("Mul", {u, factor})});
  }
  return m.Emit("Mul", {m.Scale(x, 0.5), m.Apply("Add", gate, 1)});
}

Value* Clip(PieceEmitter& m) {
  Value* y = m.input();
  if (m.input(1)) y = m.Emit("Max", {y, m.input(1)});
  return m.input(2) ? m.Emit("Min", {y, m.input(2)}) : y;
}

// Integer division rounds toward zero, which leaves a remainder with the dividend's sign.
Value* Mod(PieceEmitter& m) {
  Value* x = m.input(0);
  Value* y = m.input(1);
  Need("integer_remainder", IsInteger(x->dtype()), "a float quotient is too coarse");
  Value* rest = m.Emit("Sub", {x, m.Emit("Mul", {m.Emit("Div", {x, y}), y})});
  if (m.node().Int("fmod") != 0 || !IsSigned(x->dtype())) return rest;
  Value* is_opposed = m.Apply("Less", m.Emit("Mul", {rest, m.Emit("Sign", {y})}), 0);
  return m.Emit("Where", {is_opposed, m.Emit("Add", {rest, y}), rest});
}

// A divisor that is too large for the chip is two that are not.
Value* Div(PieceEmitter& m) {
  const Tensor* divisor = m.input(1)->constant();
  const double step = 1 / kSmallestHalf;
  Need("large_divisor",
       divisor && !m.input(0)->constant() &&
           Interval::Of(*divisor).Magnitude() <= step * Highest(m.profile().float_type),
       "its large constant is no divisor, or is too large even for two steps");
  return m.Emit("Div", {m.Apply("Div", m.input(0), step), m.Apply("Div", m.input(1), step)});
}

Values Legalize(PieceEmitter& emitter) {
  using M = PieceEmitter&;
  static const std::map<std::string_view, Value* (*)(M)> kFormulas = {
      {"Abs", [](M m) { return m.Emit("Max", {m.input(), m.Emit("Neg", {m.input()})}); }},
      {"Celu", [](M m) { return Elu(m, m.node().Float("alpha")); }},
      {"Clip", Clip},
      {"Div", Div},
      {"Elu", [](M m) { return Elu(m, 1); }},
      {"Gelu", Gelu},
      {"HardSigmoid",
       [](M m) {
         Value* scaled = m.Scale(m.input(), m.node().Float("alpha"));
         return m.Clip(m.Apply("Add", scaled, m.node().Float("beta")), {0, 1});
       }},
      {"LeakyRelu",
       [](M m) {
         return m.Emit("Add", {Positive(m), m.Scale(Negative(m), m.node().Float("alpha"))});
       }},
      {"Mod", Mod},
      {"Neg", [](M m) { return m.Scale(m.input(), -1); }},
      {"PRelu",
       [](M m) { return m.Emit("Add", {Positive(m), m.Emit("Mul", {Negative(m), m.input(1)})}); }},
      {"Reciprocal", [](M m) { return m.Emit("Div", {m.Number(m.input(), 1), m.input()}); }},
      {"Relu", [](M m) { return m.Apply("Max", m.input(), 0); }},
      {"Selu", [](M m) { return m.Scale(Elu(m, 1), m.node().Float("gamma")); }},
      {"Sigmoid",
       [](M m) {
         return m.Apply("Add", m.Scale(m.Emit("Tanh", {m.Scale(m.input(), 0.5)}), 0.5), 0.5);
       }},
      {"Softplus",
       [](M m) {
         Value* decay = m.Emit("Exp", {m.Emit("Neg", {m.Emit("Abs", {m.input()})})});
         return m.Emit("Add", {Positive(m), m.Emit("Log", {m.Apply("Add", decay, 1)})});
       }},
      {"Softsign",
       [](M m) {
         return m.Emit("Div", {m.input(), m.Apply("Add", m.Emit("Abs", {m.input()}), 1)});
       }},
      {"ThresholdedRelu",
       [](M m) {
         Value* x = m.input();
         return m.Emit("Where",
                       {m.Apply("Greater", x, m.node().Float("alpha")), x, m.Number(x, 0)});
       }},
      {"Xor", [](M m) { return m.Emit("Not", {m.Emit("Equal", m.node().inputs())}); }},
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
       {{"Div"}, {kFloatRange}}},
      /*lowers_opset=*/true};
}

}  // namespace tenon::legalize
