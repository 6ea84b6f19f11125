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

Expr ByProducts(Expr x, double exponent) {
  Expr product;
  const auto multiply = [&](Expr by) { product = product ? product * by : by; };
  if (exponent < 0) x = 1 / x;
  double whole = 0;
  double fraction = std::modf(std::abs(exponent), &whole);
  for (Expr square = x; whole >= 1; whole = std::floor(whole / 2)) {
    if (std::fmod(whole, 2) == 1) multiply(square);
    if (whole >= 2) square = square * square;
  }
  for (Expr root = x; fraction > 0;) {
    root = root.Apply("Sqrt");
    fraction = std::modf(2 * fraction, &whole);
    if (whole == 1) multiply(root);
  }
  return product ? product : x * 0 + 1;
}

// Then a negative base gives NaN and a zero gives 0 or infinity, by either formula.
bool IsNeverWhole(const Value& exponent) {
  return exponent.constant() && std::ranges::none_of(exponent.constant()->ToDoubles(),
                                                     [](double e) { return e == std::floor(e); });
}

Exprs Legalize(PieceEmitter& m) {
  const Expr x = m.input(0);
  Expr exponent = m.input(1);
  const std::optional<double> fixed = SplatValue(exponent.value());
  if (fixed && BroadcastsInto(exponent.value()->type(), x.value()->type())) {
    const bool is_real = IsFloat(x.dtype());
    if (std::fmod(*fixed * (is_real ? kFinestRoot : 1), 1) == 0 && (is_real || *fixed >= 0))
      return {ByProducts(x, *fixed)};
  }
  Need("float_type", IsFloat(x.dtype()), "an integer has no logarithm");
  Need("positive_base",
       IsNeverWhole(*exponent.value()) || m.ranges().Proved(*m.original().input(0)).low > 0,
       "its base may be negative or zero while its exponent is whole");
  exponent = exponent.Cast(x.dtype());
  return {(x.Apply("Log") * exponent).Apply("Exp")};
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
          {{{"Pow"}, {kOperator, kOpset, kRange, kConstant, kEither}}}};
}

}  // namespace tenon::legalize
