// x^e is a product of the squares and square roots of x that e's binary digits name, where those
// are few; else it is exp(e log x). No factor is further from 1 than the result, so none overflows
// first.
#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/accelerator/legalize/legalizer.h"
#include "rewrite/conditions.h"

namespace tenon::legalize {
namespace {

// Exponents that are multiples of 1 / kFinestRoot need three square roots at most.
constexpr double kFinestRoot = 8;

Value* ByProducts(PieceEmitter& m, Value* x, double exponent) {
  Value* product = nullptr;
  const auto multiply = [&](Value* by) { product = product ? m.Emit("Mul", {product, by}) : by; };
  if (exponent < 0) x = m.Emit("Div", {m.Number(x, 1), x});
  double whole = 0;
  double fraction = std::modf(std::abs(exponent), &whole);
  for (Value* square = x; whole >= 1; whole = std::floor(whole / 2)) {
    if (std::fmod(whole, 2) == 1) multiply(square);
    if (whole >= 2) square = m.Emit("Mul", {square, square});
  }
  for (Value* root = x; fraction > 0;) {
    root = m.Emit("Sqrt", {root});
    fraction = std::modf(2 * fraction, &whole);
    if (whole == 1) multiply(root);
  }
  return product ? product : m.Apply("Add", m.Apply("Mul", x, 0), 1);
}

// Then a negative base gives NaN and a zero gives 0 or infinity, by either formula.
bool IsNeverWhole(const Value& exponent) {
  return exponent.constant() && std::ranges::none_of(exponent.constant()->ToDoubles(),
                                                     [](double e) { return e == std::floor(e); });
}

Values Legalize(PieceEmitter& m) {
  Value* x = m.input(0);
  Value* exponent = m.input(1);
  const std::optional<double> fixed = SplatValue(exponent);
  if (fixed && BroadcastsInto(exponent->type(), x->type())) {
    const bool is_real = IsFloat(x->dtype());
    if (std::fmod(*fixed * (is_real ? kFinestRoot : 1), 1) == 0 && (is_real || *fixed >= 0))
      return {ByProducts(m, x, *fixed)};
  }
  Need("float_type", IsFloat(x->dtype()), "an integer has no logarithm");
  Need("positive_base",
       IsNeverWhole(*exponent) || m.ranges().Proved(*m.original().input(0)).low > 0,
       "its base may be negative or zero while its exponent is whole");
  if (exponent->dtype() != x->dtype()) exponent = m.Emit("Cast", {exponent}, {{"to", x->dtype()}});
  return {m.Emit("Exp", {m.Emit("Mul", {m.Emit("Log", {x}), exponent})})};
}

}  // namespace

Legalizer PowerLegalizer() {
  using enum Aspect;
  return {"power_legalize_pass",
          "Turns a Pow that a chip refuses into products and square roots, or into Exp and Log.",
          "Pow(x, 2.5)",
          "x * x * Sqrt(x)",
          {"float_type", "positive_base"},
          Legalize,
          {{{"Pow"}, {kOperator, kOpset, kRange, kConstant, kEither}}},
          /*lowers_opset=*/true};
}

}  // namespace tenon::legalize
