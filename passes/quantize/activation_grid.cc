#include "passes/quantize/activation_grid.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>

namespace tenon::quantize {
namespace {

// Outside this, the reader's result changes by less than a level.
Interval DomainOf(const Node& reader, const Value& x) {
  constexpr double kSigmoidEnd = 7, kSwishEnd = 8, kTanhEnd = 4, kHardSwishEnd = 3;
  if (reader.Is("Sigmoid")) return Interval::Around0(kSigmoidEnd);
  if (reader.Is("Tanh")) return Interval::Around0(kTanhEnd);
  if (reader.Is("HardSwish")) return {.low = -kHardSwishEnd};
  if (reader.Is("HardSigmoid") && reader.Float("alpha") > 0) {
    const double alpha = reader.Float("alpha"), beta = reader.Float("beta");
    return {-beta / alpha, (1 - beta) / alpha};
  }
  const auto is_gate = [&](const Value* factor) {
    return factor->ProducedBy("Sigmoid") && factor->producer()->input(0) == &x;
  };
  const bool fades = reader.IsOneOf({"Gelu", "Mish"}) ||
                     (reader.Is("Swish") && reader.Float("alpha") >= 1) ||
                     (reader.Is("Mul") && llvm::any_of(reader.inputs(), is_gate));
  return fades ? Interval{.low = -kSwishEnd} : Interval{};
}

}  // namespace

ActivationGrid ActivationGrid::For(const Value& value, const Histogram& histogram,
                                   const QuantizedForm& form) {
  constexpr double kLeastScale = 0x1p-40;
  Interval range = histogram.extent();
  if (!value.IsOutput() && !value.constant()) {
    Interval matters = {0, 0};
    for (const Use& use : value.uses()) matters = Hull(matters, DomainOf(use.user(), value));
    range = histogram.BestRange(matters, form.symmetric_activations);
  }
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
