#include "ops/nn/regions.h"

#include <cmath>

#include "support/make_error.h"

namespace tenon {

std::vector<BinSamples> SampleBins(const Node& node, float first, float last, int64_t bins,
                                   int64_t size) {
  constexpr float kMaxSamples = 1 << 16;
  const bool half_pixel = node.String("coordinate_transformation_mode") == "half_pixel";
  const float shift = half_pixel ? 0.5F : 0;
  const float start = first * node.Float("spatial_scale") - shift;
  const float length = last * node.Float("spatial_scale") - shift - start;
  const float bin_size = (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  const int64_t ratio = node.Int("sampling_ratio");
  const float count = std::max(ratio > 0 ? static_cast<float>(ratio) : std::ceil(bin_size), 0.0F);
  if (!(count <= kMaxSamples)) {
    throw InvalidArgument("a region from {} to {} needs {} samples a bin", first, last, count);
  }

  std::vector<BinSamples> result(bins, {static_cast<int64_t>(count), {}});
  for (int64_t bin = 0; bin < bins && size > 0; ++bin) {
    for (int64_t i = 0; i < result[bin].count; ++i) {
      const double place = start + static_cast<float>(bin) * bin_size +
                           (static_cast<float>(i) + 0.5F) * bin_size / count;
      if (!(place >= -1 && place <= static_cast<double>(size))) continue;
      const double clamped = std::clamp(place, 0.0, static_cast<double>(size - 1));
      const auto before = static_cast<int64_t>(clamped);
      const double fraction = clamped - std::floor(clamped);
      result[bin].inside.push_back(
          {{before, std::min(before + 1, size - 1)}, {1 - fraction, fraction}});
    }
  }
  return result;
}

}  // namespace tenon
