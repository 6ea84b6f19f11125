// Brings the operand of a function into the range that a chip computes it on, by an identity that
// holds for every finite input. A Clip before the function changes no value that is used, and
// proves the range, so nothing rests on calibration data.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/accelerator/legalize/legalizer.h"
#include "support/make_error.h"

namespace tenon::legalize {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// The chip's range for the node's operator, drawn in so that it still holds after rounding.
Interval Domain(PieceEmitter& m, const Interval& needed) {
  const Bounds bounds = m.profile().BoundsOf(m.node().op().id, Aspect::kRange);
  constexpr double kRounding = 1.0 / 256;
  const auto inwards = [](double end, double direction) {
    const double within = std::clamp(end, Lowest(DType::kFloat16), Highest(DType::kFloat16));
    return within + direction * kRounding * std::abs(within);
  };
  const Interval domain = {bounds.low == 1 ? 1 : inwards(bounds.low, 1), inwards(bounds.high, -1)};
  Need("wide_domain", domain.Contains(needed),
       Format("the chip's range, {}, does not reach past {}", ToString(bounds), ToString(needed)));
  return domain;
}

// Takes off the nearest whole number of turns. A turn is split into a part with few digits, whose
// multiples are exact, and the rest.
Value* Periodic(PieceEmitter& m) {
  constexpr double kLeading = 6.28125;
  const Interval domain = Domain(m, Interval::Around0(kTurn / 2));
  Value* x = m.input();
  Value* turns = m.Emit("Floor", {m.Apply("Add", m.Scale(x, 1 / kTurn), 0.5)});
  x = m.Emit("Sub", {x, m.Scale(turns, kLeading)});
  x = m.Emit("Sub", {x, m.Scale(turns, kTurn - kLeading)});
  return m.Emit(m.node().op().id, {m.Clip(x, domain)});
}

// log x = 2^n log(x^(1/2^n)). That multiplies the rounding error too, so it is used only off the
// chip's range, where the logarithm is large itself. Only the root of 0 or of infinity stays off
// that range.
Value* Logarithm(PieceEmitter& m) {
  Interval domain = Domain(m, {0.25, 4});
  domain.low = std::max(domain.low, kSmallestHalf);
  Value* x = m.input();
  const Interval proved = m.ranges().Proved(*m.original().input(0));
  const double least = x->dtype() == DType::kFloat64 ? 0x1p-1074 : 0x1p-149;
  Interval reach = Clamp(proved, {least, Highest(x->dtype())});
  Value* root = x;
  double factor = 1;
  for (; !domain.Contains(reach); factor *= 2) {
    reach = {std::sqrt(reach.low), std::sqrt(reach.high)};
    root = m.Emit("Sqrt", {root});
  }
  const auto log = [&](Value* v) { return m.Emit("Log", {m.Clip(v, domain)}); };
  Value* far = m.Scale(log(root), factor);
  if (proved.low <= 0)
    far = m.Emit("Where", {m.Apply("Less", root, domain.low / 2), m.Number(x, -kUnbounded), far});
  if (std::isinf(proved.high))
    far = m.Emit("Where", {m.Apply("Greater", root, domain.high), root, far});
  Value* is_far =
      m.Emit("Or", {m.Apply("Less", x, domain.low), m.Apply("Greater", x, domain.high)});
  return m.Emit("Where", {is_far, far, log(x)});
}

// From `kFar` on, asinh and acosh of x are log(2x) +- 1 / (4x^2) to within float32's rounding.
Value* InverseHyperbolic(PieceEmitter& m) {
  constexpr double kFar = 64;
  const bool is_odd = m.node().Is("Asinh");
  const Interval near = {is_odd ? -kFar : 1, kFar};
  Domain(m, near);
  Value* x = m.input();
  Value* size = m.Emit("Abs", {x});
  Value* large = m.Apply("Max", size, kFar);
  Value* small = m.Emit("Div", {m.Number(x, 0.5), large});
  Value* far = m.Apply("Add", m.Emit("Log", {large}), std::numbers::ln2);
  far = m.Emit(is_odd ? "Add" : "Sub", {far, m.Emit("Mul", {small, small})});
  if (is_odd) far = m.Emit("Mul", {far, m.Emit("Sign", {x})});
  return m.Emit("Where",
                {m.Apply("Greater", size, kFar), far, m.Emit(m.node().op().id, {m.Clip(x, near)})});
}

Values Legalize(PieceEmitter& m) {
  const Node& node = m.node();
  if (node.Is("Sin") || node.Is("Cos")) return {Periodic(m)};
  if (node.Is("Log")) return {Logarithm(m)};
  if (!node.Is("Tan")) return {InverseHyperbolic(m)};
  return {m.Emit("Div", {m.Emit("Sin", {m.input()}), m.Emit("Cos", {m.input()})})};
}

}  // namespace

Legalizer DomainLegalizer() {
  using enum Aspect;
  return {"domain_legalize_pass",
          "Brings the operand of Sin, Cos, Tan, Log, Asinh or Acosh into a chip's range.",
          "Sin(x)",
          "Sin(x - 2 pi Floor(x / (2 pi) + 0.5))",
          {"wide_domain"},
          Legalize,
          {{{"Acosh", "Asinh", "Cos", "Log", "Sin", "Tan"}, {kRange}}}};
}

}  // namespace tenon::legalize
