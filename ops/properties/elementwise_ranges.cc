#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/properties/properties.h"

namespace tenon::properties {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr Interval kNonNegative = {0, kUnbounded};

Interval Larger(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

Interval Smaller(const Interval& a, const Interval& b) { return -Larger(-a, -b); }

Interval Plus(const Interval& a, const Interval& b) { return a + b; }

double Sign(double x) { return x == 0 ? 0 : std::copysign(1.0, x); }

Interval Sine(const Interval& x) {
  const auto reaches = [&](double phase) {
    return std::floor((x.high - phase) / (2 * kPi)) >= std::ceil((x.low - phase) / (2 * kPi));
  };
  if (x.Magnitude() > 1e6) return {-1, 1};
  const auto [low, high] = std::minmax({std::sin(x.low), std::sin(x.high)});
  return {reaches(-kPi / 2) ? -1 : low, reaches(kPi / 2) ? 1 : high};
}

// On a base that is not negative, a power is monotonic in each operand, so its ends are at corners.
Interval Power(const OperandRanges& in) {
  const Interval base = in[0];
  const Interval exponent = in[1];
  const Interval size = Abs(base);
  const auto [low, high] =
      std::minmax({std::pow(size.low, exponent.low), std::pow(size.low, exponent.high),
                   std::pow(size.high, exponent.low), std::pow(size.high, exponent.high)});
  const bool is_fixed = exponent.low == exponent.high;
  const bool may_be_odd = !is_fixed || std::abs(std::fmod(exponent.low, 2)) == 1;
  const bool may_be_negative = base.low < 0 || (base.low == 0 && exponent.low < 0);
  return {may_be_negative && may_be_odd ? -high : low, high};
}

Interval Remainder(const OperandRanges& in) {
  const double size = in[1].Magnitude() - (IsInteger(in.node.input(0)->dtype()) ? 1 : 0);
  const Interval sign = in.node.Int("fmod") != 0 ? in[0] : in[1];
  return Hull({sign.low < 0 ? -size : 0, 0}, {0, sign.high > 0 ? size : 0});
}

Interval Cast(const OperandRanges& in) {
  if (in.node.output()->dtype() != DType::kBool) return in[0];
  return {in[0].Contains(0) ? 0.0 : 1.0, in[0] == Interval::Point(0) ? 0.0 : 1.0};
}

}  // namespace

void AddElementwiseRanges(OpRegistry& ops) {
  const auto rising = [&](const char* op, double (*f)(double), Interval domain = {}) {
    Give(ops, op, RangeRule{[=](const OperandRanges& in) { return Rising(in[0], f, domain); }});
  };
  rising("Acosh", std::acosh, {1, kUnbounded});
  rising("Asin", std::asin, {-1, 1});
  rising("Asinh", std::asinh);
  rising("Atan", std::atan);
  rising("Atanh", std::atanh, {-1, 1});
  rising("Ceil", std::ceil);
  rising("Erf", std::erf);
  rising("Exp", std::exp);
  rising("Floor", std::floor);
  rising("Log", std::log, kNonNegative);
  rising("Round", std::nearbyint);
  rising("Sign", Sign);
  rising("Sinh", std::sinh);
  rising("Sqrt", std::sqrt, kNonNegative);

  Give(ops, "Add Sum", RangeRule{Fold<Plus>});
  Give(ops, "Max", RangeRule{Fold<Larger>});
  Give(ops, "Min", RangeRule{Fold<Smaller>});
  Give(ops, "Mean", RangeRule{[](const OperandRanges& in) {
         return Fold<Plus>(in) / Interval::Point(static_cast<double>(in.node.inputs().size()));
       }});
  Give(ops, "Sub", RangeRule{[](const OperandRanges& in) { return in[0] - in[1]; }});
  Give(ops, "Mul", RangeRule{[](const OperandRanges& in) {
         return in.node.input(0) == in.node.input(1) ? Square(in[0]) : in[0] * in[1];
       }});
  Give(ops, "Div", RangeRule{[](const OperandRanges& in) {
         // The product with a rounded reciprocal may fall just short of a whole quotient.
         const double slack = IsInteger(in.node.input(0)->dtype()) ? 1e-15 : 0;
         return in[0] / in[1] * Interval{1, 1 + slack};
       }});
  Give(ops, "Reciprocal",
       RangeRule{[](const OperandRanges& in) { return Interval::Point(1) / in[0]; }});
  Give(ops, "Neg", RangeRule{[](const OperandRanges& in) { return -in[0]; }});
  Give(ops, "Abs", RangeRule{[](const OperandRanges& in) { return Abs(in[0]); }});
  Give(ops, "Pow", RangeRule{Power});
  Give(ops, "Mod", RangeRule{Remainder});
  Give(ops, "Cast CastLike", RangeRule{Cast});
  Give(ops, "Clip", RangeRule{[](const OperandRanges& in) {
         return Smaller(Larger(in[0], in.Or(1, -kUnbounded)), in.Or(2, kUnbounded));
       }});

  Give(ops, "Sin", RangeRule{[](const OperandRanges& in) { return Sine(in[0]); }});
  Give(ops, "Cos",
       RangeRule{[](const OperandRanges& in) { return Sine(in[0] + Interval::Point(kPi / 2)); }});
  Give(ops, "Tan", RangeRule{[](const OperandRanges& in) {
         return in[0].Magnitude() < kPi / 2 ? Rising(in[0], std::tan) : Interval{};
       }});
  Give(ops, "Acos", RangeRule{[](const OperandRanges& in) {
         const Interval x = Clamp(in[0], {-1, 1});
         return Interval{std::acos(x.high), std::acos(x.low)};
       }});
  Give(ops, "Cosh",
       RangeRule{[](const OperandRanges& in) { return Rising(Abs(in[0]), std::cosh); }});
}

}  // namespace tenon::properties
