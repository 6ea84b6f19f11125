// Which elements a Resize reads along one axis, and with what weights.

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "ops/nn/definitions.h"
#include "ops/nn/resize.h"

namespace tenon {
namespace {

enum class Mode : std::uint8_t { kNearest, kLinear, kCubic };
enum class Rounding : std::uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };
enum class Transform : std::uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kHalfPixelForNearest,
  kCropAndResize,
};

// Where, in the input, the result's element at `position` lies.
float SourceCoordinate(Transform transform, const ResizeAxis& axis, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const float centre = (x + 0.5F) / axis.scale;
  switch (transform) {
    case Transform::kHalfPixel:
      return centre - 0.5F;
    case Transform::kHalfPixelSymmetric:
      return static_cast<float>(input / 2 * (1 - output / (axis.scale * input)) +
                                (x + 0.5) / axis.scale - 0.5);
    case Transform::kPytorchHalfPixel:
      return output > 1 ? centre - 0.5F : 0;
    case Transform::kAlignCorners:
      return output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Transform::kAsymmetric:
      return x / axis.scale;
    case Transform::kHalfPixelForNearest:
      return centre;
    case Transform::kCropAndResize:
      break;
  }
  if (output <= 1) return 0.5F * (axis.roi_start + axis.roi_end) * (input - 1);
  return axis.roi_start * (input - 1) +
         x * (axis.roi_end - axis.roi_start) * (input - 1) / (output - 1);
}

double Rounded(Rounding rounding, double x) {
  constexpr double kSlack = 1e-6;  // A half that float32 has just missed still counts as one.
  if (rounding == Rounding::kHalfDown) return std::ceil(x - 0.5 - kSlack);
  if (rounding == Rounding::kHalfUp) return std::floor(x + 0.5 + kSlack);
  return rounding == Rounding::kFloor ? std::floor(x) : std::ceil(x);
}

}  // namespace

double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

ResizeTaps ResizeTapsAlong(const Node& node, const ResizeAxis& axis) {
  Mode mode = static_cast<Mode>(nn::Choice(node, "mode", {"nearest", "linear", "cubic"}));
  const auto rounding = static_cast<Rounding>(nn::Choice(
      node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  const auto transform = static_cast<Transform>(
      nn::Choice(node, "coordinate_transformation_mode",
                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  const double cubic_a = node.Float("cubic_coeff_a");
  const bool exclude_outside = node.Int("exclude_outside") != 0;
  ResizeTaps taps;
  if (axis.output == 0) return taps;
  if (axis.IsIdentity()) mode = Mode::kNearest;

  // Antialiasing stretches the filter by as much as the axis shrinks.
  const double shrink = node.Int("antialias") != 0 ? std::min(axis.scale, 1.0F) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((mode == Mode::kCubic ? 2 : 1) / shrink));
  if (mode != Mode::kNearest) taps.width = 2 * reach;
  const auto add = [&](int64_t source, double weight) {
    taps.sources.push_back(std::clamp<int64_t>(source, 0, axis.input - 1));
    taps.weights.push_back(weight);
  };

  for (int64_t position = 0; position < axis.output; ++position) {
    double x = static_cast<double>(position);
    if (!axis.IsIdentity()) x = SourceCoordinate(transform, axis, position);
    if (transform == Transform::kCropAndResize &&
        !(x >= 0 && x <= static_cast<double>(axis.input - 1))) {
      taps.outside.push_back(position);
      x = 0;
    }
    if (mode == Mode::kNearest) {
      add(static_cast<int64_t>(Rounded(rounding, x)), 1.0);
      continue;
    }
    const auto before = static_cast<int64_t>(std::floor(x));
    double total = 0;
    for (int64_t source = before - reach + 1; source <= before + reach; ++source) {
      const double distance = std::abs(static_cast<double>(source) - x) * shrink;
      double weight =
          mode == Mode::kCubic ? CubicWeight(distance, cubic_a) : std::max(1 - distance, 0.0);
      if (exclude_outside && (source < 0 || source >= axis.input)) weight = 0;
      add(source, weight);
      total += weight;
    }
    if (total == 0) continue;
    std::for_each(taps.weights.end() - taps.width, taps.weights.end(),
                  [&](double& weight) { weight /= total; });
  }
  return taps;
}

}  // namespace tenon
