// The geometry of RoiAlign and NonMaxSuppression, for the reference kernels and backends alike. It
// is worked out in float32, as runtimes do, since its rounding picks pixels and counts samples.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tenon {

// A place between two pixels of one axis.
struct AxisSample {
  std::array<int64_t, 2> pixels;
  std::array<double, 2> weights;
};

// A bin's samples along one axis: how many there are, and those of them that lie on the image.
struct BinSamples {
  int64_t count;
  std::vector<AxisSample> inside;
};

// Cuts a RoiAlign's region from `first` to `last` into bins, along an axis of `size` pixels.
std::vector<BinSamples> SampleBins(const Node& node, float first, float last, int64_t bins,
                                   int64_t size);

struct DetectedBox {
  std::array<float, 2> low;
  std::array<float, 2> high;
  float area = 1;

  // The four numbers are two opposite corners, or the centre and the size.
  DetectedBox(const float* numbers, bool by_centre) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = by_centre ? a - b / 2 : std::min(a, b);
      high[axis] = by_centre ? a + b / 2 : std::max(a, b);
      area *= high[axis] - low[axis];
    }
  }
};

}  // namespace tenon
