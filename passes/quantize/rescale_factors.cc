// Rounding to a step h adds noise of power h² / 12. So an output's squared error is proportional to
//   h_x² Σ (s w)²  +  Σ h_w² E[x²] / s²
// where the steps h_x and h_w follow from the largest x / s and s w that share them.
#include "passes/quantize/rescale_factors.h"

#include <algorithm>
#include <cmath>

#include "eval/indexing.h"

namespace tenon::quantize {
namespace {

using Factors = std::vector<float>;

double Square(double x) { return x * x; }

double ExpectedError(const ChannelStatistics& input, std::span<const WeightSample> layers,
                     Scheme scheme, const Factors& factors) {
  double low = 0, high = 0;
  for (int64_t channel = 0; channel < input.channels(); ++channel) {
    low = std::min<double>(low, input.Low(channel) / factors[channel]);
    high = std::max<double>(high, input.High(channel) / factors[channel]);
  }
  const double input_noise = scheme == Scheme::kInt4 ? 0 : Square((high - low) / 255);

  double error = 0;
  for (const WeightSample& layer : layers) {
    for (size_t row = 0; row < layer.rows.size(); ++row) {
      const std::vector<float>& weights = layer.rows[row];
      const int64_t depth = std::ssize(weights),
                    run = scheme == Scheme::kInt4 ? kUsualBlock : depth;
      for (int64_t first = 0; first < depth; first += run) {
        double peak = 0, norm = 0, power = 0;
        for (int64_t k = first; k < std::min(depth, first + run); ++k) {
          const int64_t channel = layer.first_channels[row] + k % layer.channels;
          const double weight = weights[k] * factors[channel];
          peak = std::max(peak, std::abs(weight));
          norm += Square(weight);
          power += input.Power(channel) / Square(factors[channel]);
        }
        error +=
            static_cast<double>(layer.stride) * (input_noise * norm + Square(peak / 127) * power);
      }
    }
  }
  return error;
}

}  // namespace

WeightSample::WeightSample(const WeightRows& all) : channels(all.channels) {
  constexpr int64_t kFewestRows = 32, kFewestWeights = 32768;
  stride = std::max<int64_t>(1, all.count() / std::max(kFewestRows, kFewestWeights / all.depth()));
  for (int64_t row = 0; row < all.count(); row += stride) {
    rows.emplace_back(all.Row(row), all.Row(row) + all.depth());
    first_channels.push_back(all.FirstChannel(row));
  }
}

RescaleFactors ChooseFactors(const ChannelStatistics& input, std::span<const WeightSample> layers,
                             Scheme scheme) {
  // An 8-bit input minds its channels' peaks; 4-bit weights mind their typical sizes.
  std::vector<double> sizes;
  for (int64_t channel = 0; channel < input.channels(); ++channel) {
    sizes.push_back(scheme != Scheme::kInt4 ? std::max(-input.Low(channel), input.High(channel))
                                            : std::sqrt(input.Power(channel)));
  }
  // No channel is magnified, since one that was quiet on the calibration data may not stay so.
  std::vector<double> sorted = sizes;
  std::erase(sorted, 0.0);
  RescaleFactors best = {Factors(sizes.size(), 1)};
  const double plain = ExpectedError(input, layers, scheme, best.factors);
  if (sorted.empty() || plain == 0) return best;
  std::ranges::sort(sorted);

  // A fixed range must also leave room for ordinary channels to grow on other data.
  constexpr double kRoom = 3;
  const double large = sorted[sorted.size() * 9 / 10];
  const std::vector<double> thresholds = scheme == Scheme::kStatic
                                             ? std::vector{kRoom * large}
                                             : std::vector{sorted[sorted.size() / 2], large};
  for (const double ordinary : thresholds) {
    for (const double exponent : {0.25, 0.5, 0.75}) {
      Factors factors;
      for (const double size : sizes)
        factors.push_back(static_cast<float>(std::pow(std::max(1.0, size / ordinary), exponent)));
      const double error = std::sqrt(ExpectedError(input, layers, scheme, factors) / plain);
      if (error < best.error) best = {std::move(factors), error};
    }
  }
  return best;
}

Tensor ScaledAlong(const Tensor& tensor, int64_t axis, std::span<const float> factors) {
  const int64_t run = SizeBetween(tensor.shape(), axis + 1, tensor.rank());
  Tensor scaled = Tensor::Allocate(DType::kFloat32, tensor.shape());
  const float* from = tensor.data<float>();
  float* to = scaled.mutable_data<float>();
  for (const float* end = from + tensor.size(); from != end;) {
    for (const float factor : factors) {
      for (int64_t i = 0; i < run; ++i) *to++ = *from++ * factor;
    }
  }
  return scaled;
}

Tensor ScaledByInput(const Tensor& weights, int64_t groups, std::span<const float> factors) {
  const int64_t outputs = weights.dim(0), channels = weights.dim(1);
  std::vector<float> by_row;
  for (int64_t row = 0; row < outputs; ++row) {
    const auto own = factors.subspan(row / (outputs / groups) * channels, channels);
    by_row.insert(by_row.end(), own.begin(), own.end());
  }
  return ScaledAlong(weights, 1, by_row);
}

}  // namespace tenon::quantize
