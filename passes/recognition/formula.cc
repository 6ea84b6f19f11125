#include "passes/recognition/formula.h"

#include <bit>
#include <cmath>
#include <utility>

#include "support/make_error.h"

namespace tenon::recognition {

Formula::Formula(std::string name) : Rule(std::move(name), Numerics::kReassociates) {}

Var Formula::Number(double value) {
  constexpr double kTolerance = 2e-5;
  const Var number = Value("a constant of the formula");
  numbers_.push_back(number);
  number_checks_.push_back(IsSplatOf(number, value, std::fmod(value, 0.5) == 0 ? 0 : kTolerance));
  return number;
}

Var Formula::Parameter(std::string name) {
  const Var number = Value(std::move(name));
  numbers_.push_back(number);
  const auto is_finite = [=](const Match& m) -> Verdict {
    if (!m.Has(number) || std::isfinite(SplatValue(m[number]).value_or(NAN))) return true;
    return Verdict::No(
        Format("{} is {}, not one finite number", m.Name(number), Describe(*m[number])));
  };
  number_checks_.push_back(Demanding({{.var = number, .is_splat = true}}, is_finite));
  return number;
}

Var Formula::Plus(Var v, double addend) { return Node("Add", {v, Number(addend)}); }

Var Formula::Product(const std::vector<Var>& factors) { return Associations(factors, nullptr); }

Var Formula::Product(double coefficient, const std::vector<Var>& factors) {
  std::vector<Var> all = factors;
  all.insert(all.begin(), Number(coefficient));
  const Var divisor = Number(1 / coefficient);
  return Associations(all, &divisor);
}

// Builds the product of each subset of the factors, named by its bits, from those of its parts.
Var Formula::Associations(const std::vector<Var>& factors, const Var* divisor) {
  std::vector<Var> products(size_t{1} << factors.size());
  for (size_t set = 1; set < products.size(); ++set) {
    if (std::has_single_bit(set)) {
      products[set] = factors[std::countr_zero(set)];
      continue;
    }
    std::vector<Var> ways;
    for (size_t part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
      ways.push_back(Node("Mul", {products[part], products[set ^ part]}));
    }
    if (divisor && set % 2 == 1) ways.push_back(Node("Div", {products[set - 1], *divisor}));
    products[set] = AnyOf(ways);
  }
  return products.back();
}

Var Formula::Power(Var v, double exponent) { return Node("Pow", {v, Number(exponent)}); }

Var Formula::Square(Var v) { return AnyOf({Power(v, 2), Node("Mul", {v, v})}); }

Var Formula::Reciprocal(Var v) {
  return AnyOf({Node("Reciprocal", {v}), Node("Div", {Number(1), v})});
}

void Formula::RequireNumbers(Var x) {
  Require("constant_values", AllOf(number_checks_));
  Require("constants_keep_shape", [x, numbers = numbers_](const Match& m) -> Verdict {
    for (const Var number : numbers) {
      if (!m.Has(number) || BroadcastsInto(m[number]->type(), m[x]->type())) continue;
      return Verdict::No(Format("{} is {}, which may enlarge a {}", Describe(*m[number]),
                                ToString(m[number]->type()), ToString(m[x]->type())));
    }
    return true;
  });
}

// The standard's operators hold their parameters and statistics in float32, which would cost a
// float64 model its precision; and onnxruntime has few kernels for bfloat16.
Verdict CanRun(const Match& m, const std::string& op, Var x) {
  const DType dtype = m[x]->dtype();
  if (dtype == DType::kFloat32 || dtype == DType::kFloat16 ||
      (dtype == DType::kBFloat16 && m.target().runs)) {
    return m.CanWrite(op, dtype);
  }
  return Verdict::No(Format("{} is not used for {}", op, ToString(dtype)));
}

void RequireOperator(Rule& rule, const std::string& op, Var x) {
  rule.Require("target_has_operator", [=](const Match& m) { return CanRun(m, op, x); });
}

}  // namespace tenon::recognition
