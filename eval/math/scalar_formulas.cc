#include "eval/math/scalar_formulas.h"

#include <cmath>
#include <numbers>

namespace tenon::math {
namespace {

using K = Coefficients;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double Elu(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }
double Saturate(double x) { return Smaller(Larger(x, 0.0), 1.0); }
double IsInf(double x, K detect) { return std::isinf(x) && (x < 0 ? detect.a : detect.b) != 0; }
double Shrink(double x, K k) { return x < -k.a ? x + k.b : x > k.a ? x - k.b : 0; }

double Gelu(double x, K approximate) {
  if (approximate.a == 0) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  return x * Sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

// A negative exponent gives the truncated reciprocal, and zero has none.
Wide Power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? Power(base, -exponent) : 0;
  Wide result = 1;
  for (; exponent != 0; exponent /= 2, base = Times(base, base)) {
    if (exponent % 2 != 0) result = Times(result, base);
  }
  return result;
}

// ONNX leaves integer division by zero undefined. It gives 0 here, as in NumPy.
Wide Quotient(Wide x, Wide y) { return y == 0 ? 0 : x / y; }
Wide Remainder(Wide x, Wide y) { return y == 0 ? 0 : x % y; }
Wide Modulo(Wide x, Wide y) { return Remainder(Remainder(x, y) + y, y); }

// These make both formulas of an operator out of one generic lambda.
template <typename F>
constexpr UnaryFormula AnyNumber(std::string_view op, F /*formula*/) {
  return {op, [](double x, K) -> double { return F()(x); }, [](Wide x) -> Wide { return F()(x); }};
}
template <typename F>
constexpr BinaryFormula AnyNumbers(std::string_view op, F /*formula*/) {
  return {op, [](double x, double y) -> double { return F()(x, y); },
          [](Wide x, Wide y) -> Wide { return F()(x, y); }};
}

constexpr UnaryFormula kUnaryFormulas[] = {
    AnyNumber("Abs", [](auto x) { return x <= 0 ? 0 - x : x; }),
    AnyNumber("Neg", [](auto x) { return -x; }),
    AnyNumber("Not", [](auto x) { return x == 0; }),
    AnyNumber("Relu", [](auto x) { return x < 0 ? 0 : x; }),
    AnyNumber("Sign", [](auto x) { return IsNan(x) ? x : (x > 0) - (x < 0); }),
    {"Acos", [](double x, K) { return std::acos(x); }},
    {"Acosh", [](double x, K) { return std::acosh(x); }},
    {"Asin", [](double x, K) { return std::asin(x); }},
    {"Asinh", [](double x, K) { return std::asinh(x); }},
    {"Atan", [](double x, K) { return std::atan(x); }},
    {"Atanh", [](double x, K) { return std::atanh(x); }},
    {"BitwiseNot", nullptr, [](Wide x) { return ~x; }},
    {"Ceil", [](double x, K) { return std::ceil(x); }},
    {"Celu", [](double x, K k) { return x < 0 ? k.a * std::expm1(x / k.a) : x; }, {}, {"alpha"}},
    {"Cos", [](double x, K) { return std::cos(x); }},
    {"Cosh", [](double x, K) { return std::cosh(x); }},
    {"Elu", [](double x, K k) { return Elu(x, k.a); }, {}, {"alpha"}},
    {"Erf", [](double x, K) { return std::erf(x); }},
    {"Exp", [](double x, K) { return std::exp(x); }},
    {"Floor", [](double x, K) { return std::floor(x); }},
    {"Gelu", Gelu, {}, {"approximate"}},
    {"HardSigmoid", [](double x, K k) { return Saturate(k.a * x + k.b); }, {}, {"alpha", "beta"}},
    {"HardSwish", [](double x, K) { return x * Saturate(x / 6 + 0.5); }},
    {"IsInf", IsInf, {}, {"detect_negative", "detect_positive"}},
    {"IsNaN", [](double x, K) { return IsNan(x) ? 1.0 : 0.0; }},
    {"LeakyRelu", [](double x, K k) { return x < 0 ? k.a * x : x; }, {}, {"alpha"}},
    {"Log", [](double x, K) { return std::log(x); }},
    {"Mish", [](double x, K) { return x * std::tanh(Softplus(x)); }},
    {"Reciprocal", [](double x, K) { return 1 / x; }},
    {"Round", [](double x, K) { return std::nearbyint(x); }},
    {"Selu", [](double x, K k) { return k.b * Elu(x, k.a); }, {}, {"alpha", "gamma"}},
    {"Shrink", Shrink, {}, {"lambd", "bias"}},
    {"Sigmoid", [](double x, K) { return Sigmoid(x); }},
    {"Sin", [](double x, K) { return std::sin(x); }},
    {"Sinh", [](double x, K) { return std::sinh(x); }},
    {"Softplus", [](double x, K) { return Softplus(x); }},
    {"Softsign", [](double x, K) { return x / (1 + std::abs(x)); }},
    {"Sqrt", [](double x, K) { return std::sqrt(x); }},
    {"Swish", [](double x, K k) { return x * Sigmoid(k.a * x); }, {}, {"alpha"}},
    {"Tan", [](double x, K) { return std::tan(x); }},
    {"Tanh", [](double x, K) { return std::tanh(x); }},
    {"ThresholdedRelu", [](double x, K k) { return x > k.a ? x : 0; }, {}, {"alpha"}},
};

constexpr BinaryFormula kBinaryFormulas[] = {
    AnyNumbers("Add", [](auto x, auto y) { return x + y; }),
    AnyNumbers("Sum", [](auto x, auto y) { return x + y; }),
    AnyNumbers("Sub", [](auto x, auto y) { return x - y; }),
    AnyNumbers("Mul", [](auto x, auto y) { return Times(x, y); }),
    AnyNumbers("Max", [](auto x, auto y) { return Larger(x, y); }),
    AnyNumbers("Min", [](auto x, auto y) { return Smaller(x, y); }),
    AnyNumbers("PRelu", [](auto x, auto slope) { return x < 0 ? Times(x, slope) : x; }),
    AnyNumbers("Equal", [](auto x, auto y) { return x == y; }),
    AnyNumbers("Less", [](auto x, auto y) { return x < y; }),
    AnyNumbers("LessOrEqual", [](auto x, auto y) { return x <= y; }),
    AnyNumbers("Greater", [](auto x, auto y) { return x > y; }),
    AnyNumbers("GreaterOrEqual", [](auto x, auto y) { return x >= y; }),
    {"Div", [](double x, double y) { return x / y; }, Quotient},
    {"Pow", [](double x, double y) { return std::pow(x, y); }, Power},
    {"And", nullptr, [](Wide x, Wide y) { return x & y; }},
    {"Or", nullptr, [](Wide x, Wide y) { return x | y; }},
    {"Xor", nullptr, [](Wide x, Wide y) { return x ^ y; }},
    {"BitwiseAnd", nullptr, [](Wide x, Wide y) { return x & y; }},
    {"BitwiseOr", nullptr, [](Wide x, Wide y) { return x | y; }},
    {"BitwiseXor", nullptr, [](Wide x, Wide y) { return x ^ y; }},
};

// A choice between two strings is 0 for the default, and 1 for the other.
double Coefficient(const Node& node, const char* name) {
  if (name == nullptr) return 0;
  const Attribute& value = node.Attr(name);
  if (value.kind() == Attribute::Kind::kFloat) return value.AsFloat();
  if (value.kind() == Attribute::Kind::kInt) return static_cast<double>(value.AsInt());
  return value == *node.op().defaults.Find(name) ? 0 : 1;
}

}  // namespace

std::span<const UnaryFormula> UnaryFormulas() { return kUnaryFormulas; }
std::span<const BinaryFormula> BinaryFormulas() { return kBinaryFormulas; }

std::function<double(double)> Bind(const UnaryFormula& formula, const Node& node) {
  const K k = {Coefficient(node, formula.attributes[0]), Coefficient(node, formula.attributes[1])};
  return [real = formula.real, k](double x) { return real(x, k); };
}

BinaryFormula ModFormula(const Node& node) {
  if (node.Int("fmod") == 0) return {"Mod", nullptr, Modulo};
  return {"Mod", [](double x, double y) { return std::fmod(x, y); }, Remainder};
}

BinaryFormula BitShiftFormula(const Node& node) {
  if (node.String("direction") == "LEFT") {
    return {"BitShift", nullptr, [](Wide x, Wide bits) { return bits < 64 ? x << bits : 0; }};
  }
  return {"BitShift", nullptr, [](Wide x, Wide bits) { return bits < 64 ? x >> bits : 0; }};
}

}  // namespace tenon::math
