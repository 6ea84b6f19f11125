#include "pass_builder/rules/bounds.h"

#include <algorithm>
#include <cmath>

#include "ir/tensor.h"

namespace tenon {
namespace {

bool AreWithin(const Bounds& bounds, double lowest, double highest) {
  return lowest >= bounds.min && highest <= bounds.max &&
         (std::isnan(bounds.above) || lowest > bounds.above) &&
         (std::isnan(bounds.below) || highest < bounds.below);
}

}  // namespace

Bounds::Bounds(const JsonReader& json) : text(json.Text()) {
  if (!json.IsObject()) {
    min = max = static_cast<double>(json.Int(0));
    return;
  }
  json.AllowKeys({"min", "max", "above", "below", "multiple_of"});
  if (json.Members().empty()) throw json.Invalid("it gives no bound");
  if (const auto bound = json.Find("min")) min = bound->Number();
  if (const auto bound = json.Find("max")) max = bound->Number();
  if (const auto bound = json.Find("above")) above = bound->Number();
  if (const auto bound = json.Find("below")) below = bound->Number();
  if (const auto factor = json.Find("multiple_of")) multiple_of = factor->Int(1);
}

bool Bounds::Hold(double number) const {
  return AreWithin(*this, number, number) &&
         (multiple_of == 0 || std::fmod(number, static_cast<double>(multiple_of)) == 0);
}

bool Bounds::Hold(const Dim& size) const {
  const auto lowest = static_cast<double>(std::max<int64_t>(0, size.LowerBound()));
  return AreWithin(*this, lowest, static_cast<double>(size.UpperBound())) &&
         (multiple_of <= 1 || Mod(size, multiple_of) == 0);
}

Bounds Bounds::For(DType dtype) const {
  Bounds rounded = *this;
  for (double* bound : {&rounded.min, &rounded.max, &rounded.above, &rounded.below}) {
    if (IsFloat(dtype) && std::abs(*bound) <= Highest(dtype))
      *bound = Tensor::Scalar(dtype, *bound).DoubleAt(0);
  }
  return rounded;
}

}  // namespace tenon
