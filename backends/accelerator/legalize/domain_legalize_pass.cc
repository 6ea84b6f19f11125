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
Expr Periodic(PieceEmitter& m) {
  constexpr double kLeading = 6.28125;
  const Interval domain = Domain(m, Interval::Around0(kTurn / 2));
  const Expr turns = (m.input() * (1 / kTurn) + 0.5).Apply("Floor");
  const Expr rest = m.input() - turns * kLeading;
  return Clipped(rest - turns * (kTurn - kLeading), domain).Apply(m.node().op().id);
}

// log x = 2^n log(x^(1/2^n)). That multiplies the rounding error too, so it is used only off the
// chip's range, where the logarithm is large itself. Only the root of 0 or of infinity stays off
// that range.
Expr Logarithm(PieceEmitter& m) {
  Interval domain = Domain(m, {0.25, 4});
  domain.low = std::max(domain.low, kSmallestHalf);
  const Expr x = m.input();
  const Interval proved = m.ranges().Proved(*m.original().input(0));
  const double least = x.dtype() == DType::kFloat64 ? 0x1p-1074 : 0x1p-149;
  Interval reach = Clamp(proved, {least, Highest(x.dtype())});
  Expr root = x;
  double factor = 1;
  for (; !domain.Contains(reach); factor *= 2) {
    reach = {std::sqrt(reach.low), std::sqrt(reach.high)};
    root = root.Apply("Sqrt");
  }
  const auto log = [&](Expr v) { return Clipped(v, domain).Apply("Log"); };
  Expr far = Scaled(log(root), factor);
  if (proved.low <= 0) far = Where(root < domain.low / 2, -kUnbounded, far);
  if (std::isinf(proved.high)) far = Where(root > domain.high, root, far);
  const Expr is_low = x < domain.low;
  const Expr is_far = is_low | (x > domain.high);
  return Where(is_far, far, log(x));
}

// From `kFar` on, asinh and acosh of x are log(2x) +- 1 / (4x^2) to within float32's rounding.
Expr InverseHyperbolic(PieceEmitter& m) {
  constexpr double kFar = 64;
  const bool is_odd = m.node().Is("Asinh");
  const Interval near = {is_odd ? -kFar : 1, kFar};
  Domain(m, near);
  const Expr x = m.input();
  const Expr size = x.Apply("Abs");
  const Expr large = size.Apply("Max", {kFar});
  const Expr small = 0.5 / large;
  Expr far = large.Apply("Log") + std::numbers::ln2;
  far = far.Apply(is_odd ? "Add" : "Sub", {small * small});
  if (is_odd) far = far * x.Apply("Sign");
  const Expr is_far = size > kFar;
  return Where(is_far, far, Clipped(x, near).Apply(m.node().op().id));
}

Exprs Legalize(PieceEmitter& m) {
  const Node& node = m.node();
  if (node.Is("Sin") || node.Is("Cos")) return {Periodic(m)};
  if (node.Is("Log")) return {Logarithm(m)};
  if (!node.Is("Tan")) return {InverseHyperbolic(m)};
  const Expr sine = m.input().Apply("Sin");
  return {sine / m.input().Apply("Cos")};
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
