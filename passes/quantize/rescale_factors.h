// x W = (x / s) (s W) for any factors s, one to a channel. They move rounding error between the
// input and the weights, and among the channels.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "passes/quantize/channel_statistics.h"
#include "passes/quantize/weight_rounding.h"

namespace tenon::quantize {

enum class Scheme : std::uint8_t { kStatic, kDynamic, kInt4 };

struct RescaleFactors {
  std::vector<float> factors;
  // The expected error with them, as a share of that without.
  double error = 1;
};

// A few thousand of the weights, in whole rows that are spread evenly.
struct WeightSample {
  explicit WeightSample(const WeightRows& all);

  int64_t channels;
  // How many rows each stands for.
  int64_t stride;
  std::vector<std::vector<float>> rows;
  std::vector<int64_t> first_channels;
};

// For all the layers that read one input.
RescaleFactors ChooseFactors(const ChannelStatistics& input, std::span<const WeightSample> layers,
                             Scheme scheme);

// Each element times the factor of its place along `axis`. More factors than places run on along
// the axis before.
Tensor ScaledAlong(const Tensor& tensor, int64_t axis, std::span<const float> factors);
// For a convolution's weights, whose rows read only their group's channels.
Tensor ScaledByInput(const Tensor& weights, int64_t groups, std::span<const float> factors);

}  // namespace tenon::quantize
