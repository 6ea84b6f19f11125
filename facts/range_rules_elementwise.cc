#include <algorithm>
#include <cmath>
#include <numbers>

#include "facts/range_rules.h"

namespace tenon::range_rules {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr Interval kNonNegative = {0, kUnbounded};
constexpr Interval kNonPositive = {-kUnbounded, 0};

Interval Larger(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

Interval Smaller(const Interval& a, const Interval& b) { return -Larger(-a, -b); }

Interval Plus(const Interval& a, const Interval& b) { return a + b; }

template <Interval (*kCombine)(const Interval&, const Interval&)>
Interval Fold(const OperandRanges& in) {
  Interval result = in[0];
  for (size_t i = 1; i < in.node.inputs().size(); ++i) result = kCombine(result, in[i]);
  return result;
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Softsign(double x) { return std::isinf(x) ? std::copysign(1.0, x) : x / (1 + std::abs(x)); }
double Sign(double x) { return x == 0 ? 0 : std::copysign(1.0, x); }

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

void AddElementwiseRules(Table& table) {
  const auto rising = [&](const char* op, double (*f)(double), Interval domain = {}) {
    table[op] = [=](const OperandRanges& in) { return Rising(in[0], f, domain); };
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
  rising("Sigmoid", Sigmoid);
  rising("Sign", Sign);
  rising("Sinh", std::sinh);
  rising("Softplus", Softplus);
  rising("Softsign", Softsign);
  rising("Sqrt", std::sqrt, kNonNegative);
  rising("Tanh", std::tanh);

  table["Add"] = table["Sum"] = Fold<Plus>;
  table["Max"] = Fold<Larger>;
  table["Min"] = Fold<Smaller>;
  table["Mean"] = [](const OperandRanges& in) {
    return Fold<Plus>(in) / Interval::Point(static_cast<double>(in.node.inputs().size()));
  };
  table["Sub"] = [](const OperandRanges& in) { return in[0] - in[1]; };
  table["Mul"] = [](const OperandRanges& in) {
    return in.node.input(0) == in.node.input(1) ? Square(in[0]) : in[0] * in[1];
  };
  table["Div"] = [](const OperandRanges& in) {
    // The product with a rounded reciprocal may fall just short of a whole quotient.
    const double slack = IsInteger(in.node.input(0)->dtype()) ? 1e-15 : 0;
    return in[0] / in[1] * Interval{1, 1 + slack};
  };
  table["Reciprocal"] = [](const OperandRanges& in) { return Interval::Point(1) / in[0]; };
  table["Neg"] = [](const OperandRanges& in) { return -in[0]; };
  table["Abs"] = [](const OperandRanges& in) { return Abs(in[0]); };
  table["Pow"] = Power;
  table["Mod"] = Remainder;
  table["Cast"] = table["CastLike"] = Cast;
  table["Clip"] = [](const OperandRanges& in) {
    return Smaller(Larger(in[0], in.Or(1, -kUnbounded)), in.Or(2, kUnbounded));
  };

  table["Sin"] = [](const OperandRanges& in) { return Sine(in[0]); };
  table["Cos"] = [](const OperandRanges& in) { return Sine(in[0] + Interval::Point(kPi / 2)); };
  table["Tan"] = [](const OperandRanges& in) {
    return in[0].Magnitude() < kPi / 2 ? Rising(in[0], std::tan) : Interval{};
  };
  table["Acos"] = [](const OperandRanges& in) {
    const Interval x = Clamp(in[0], {-1, 1});
    return Interval{std::acos(x.high), std::acos(x.low)};
  };
  table["Cosh"] = [](const OperandRanges& in) { return Rising(Abs(in[0]), std::cosh); };

  constexpr Interval kOne = {1, 1};
  table["Relu"] = [](const OperandRanges& in) { return Clamp(in[0], kNonNegative); };
  table["LeakyRelu"] = [](const OperandRanges& in) {
    return Rectified(in[0], Clamp(in[0], kNonPositive) * in.Attr("alpha"));
  };
  table["PRelu"] = [](const OperandRanges& in) {
    return Rectified(in[0], Clamp(in[0], kNonPositive) * in[1]);
  };
  table["Elu"] = [=](const OperandRanges& in) { return Elu(in[0], in.Attr("alpha"), kOne); };
  table["Celu"] = [](const OperandRanges& in) {
    return Elu(in[0], in.Attr("alpha"), in.Attr("alpha"));
  };
  table["Selu"] = [=](const OperandRanges& in) {
    return in.Attr("gamma") * Elu(in[0], in.Attr("alpha"), kOne);
  };
  table["HardSigmoid"] = [](const OperandRanges& in) {
    return Clamp(in[0] * in.Attr("alpha") + in.Attr("beta"), {0, 1});
  };
  table["Gelu"] = [](const OperandRanges& in) { return Gated(in[0], -0.171); };
  table["HardSwish"] = [](const OperandRanges& in) { return Gated(in[0], -0.375); };
  table["Mish"] = [](const OperandRanges& in) { return Gated(in[0], -0.309); };
  table["Swish"] = [](const OperandRanges& in) {
    const double alpha = in.node.Float("alpha");
    return Gated(in[0], alpha > 0 ? -0.279 / alpha : -kUnbounded);
  };
  table["ThresholdedRelu"] = [](const OperandRanges& in) { return Gated(in[0], -kUnbounded); };
}

}  // namespace tenon::range_rules
