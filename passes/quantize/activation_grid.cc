#include "passes/quantize/activation_grid.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "eval/math/scalar_formulas.h"
#include "ops/interfaces.h"

namespace tenon::quantize {
namespace {

// What becomes of x, if all of it goes into one activation: where that is flat, errors cost little.
std::function<double(double)> ResponseTo(const Value& x) {
  if (const Node* reader = x.OnlyUser(); reader && Def(*reader).Find<FusableActivation>()) {
    for (const math::UnaryFormula& formula : math::UnaryFormulas()) {
      if (reader->Is(formula.op)) return math::Bind(formula, *reader);
    }
  }
  const auto is_in_swish = [&](const Use& use) {
    const Node* product = use.user().Is("Sigmoid") ? use.user().output()->OnlyUser() : nullptr;
    return product && product->Is("Mul") && llvm::is_contained(product->inputs(), &x);
  };
  if (x.use_count() == 2 && llvm::any_of(x.uses(), is_in_swish))
    return [](double value) { return value / (1 + std::exp(-value)); };
  return std::identity();
}

}  // namespace

ActivationGrid ActivationGrid::For(const Value& value, const Histogram& histogram,
                                   const QuantizedForm& form) {
  constexpr double kLeastScale = 0x1p-40;
  Interval range = histogram.extent();
  if (!value.IsOutput() && !value.constant())
    range = histogram.BestRange(ResponseTo(value), form.symmetric_activations);
  // Data that was all zeros says nothing of the scale.
  if (range.low == range.high) range.high = 1;

  const double lowest = Lowest(form.activations);
  if (form.symmetric_activations) {
    return {form.activations, static_cast<float>(std::max(range.Magnitude() / 127, kLeastScale)),
            static_cast<int>(lowest) + 128};
  }
  const double scale = std::max((range.high - range.low) / 255, kLeastScale);
  return {form.activations, static_cast<float>(scale),
          static_cast<int>(lowest - std::nearbyint(range.low / scale))};
}

bool ActivationGrid::Clamps(float low, float high) const {
  const auto level = [&](float x) { return double{std::nearbyint(x / scale)} + zero_point; };
  return level(low) <= Lowest(dtype) && level(high) >= Highest(dtype);
}

Tensor ActivationGrid::Levels(const Tensor& reals) const {
  std::vector<double> levels = reals.ToDoubles();
  for (double& x : levels)
    x = std::clamp(std::nearbyint(x / scale) + zero_point, Lowest(dtype), Highest(dtype));
  return Tensor::FromDoubles(dtype, reals.shape(), levels);
}

}  // namespace tenon::quantize
