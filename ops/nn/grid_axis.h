#pragma once

#include <algorithm>
#include <cstdint>

#include "ir/graph.h"

namespace tenon {

// A coordinate as the pixel at or before it and the distance from there.
struct PixelPlace {
  int64_t pixel;
  double fraction;
};

// A coordinate that is vast or not a number is placed far outside any image.
inline PixelPlace LocatePixel(double coordinate) {
  constexpr double kFar = 0x1p52;
  const double bounded = coordinate > -kFar ? std::min(coordinate, kFar) : -kFar;
  auto pixel = static_cast<int64_t>(bounded);
  pixel -= static_cast<double>(pixel) > bounded ? 1 : 0;
  return {pixel, bounded - static_cast<double>(pixel)};
}

// Where GridSample's coordinates fall along an axis of `size` pixels, for the reference kernel and
// backends alike.
class GridAxis {
 public:
  explicit GridAxis(const Node& node)
      : clamps_(node.String("padding_mode") == "border"),
        reflects_(node.String("padding_mode") == "reflection"),
        align_corners_(node.Int("align_corners") != 0) {}

  // A coordinate runs from -1 to 1. Its own precision decides a tie between two neighbours.
  template <typename Real>
  Real ToPixels(Real coordinate, int64_t size) const {
    const auto length = static_cast<Real>(size);
    return align_corners_ ? (coordinate + 1) / 2 * (length - 1)
                          : ((coordinate + 1) * length - 1) / 2;
  }

  // The pixel that stands for `pixel`; one outside the axis reads zero. Reflection is about the
  // outer pixels' centres if corners are aligned, else about their edges.
  int64_t Padded(int64_t pixel, int64_t size) const {
    if ((pixel >= 0 && pixel < size) || size == 0 || !(clamps_ || reflects_)) return pixel;
    if (clamps_ || size == 1) return std::clamp<int64_t>(pixel, 0, size - 1);
    const int64_t period = 2 * (align_corners_ ? size - 1 : size);
    const int64_t phase = (pixel % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

 private:
  bool clamps_;
  bool reflects_;
  bool align_corners_;
};

}  // namespace tenon
