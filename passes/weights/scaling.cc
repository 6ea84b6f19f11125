#include "passes/weights/scaling.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::weights {
namespace {

constexpr double kSmallestNormalFloat16 = 0x1p-14;

// Returns whether every product is finite. With `kStep` 0 there is one factor for them all.
template <int kStep>
bool ScaleFloats(const float* from, const double* factors, int64_t count, float* to) {
  int all_finite = 1;
  for (int64_t i = 0; i < count; ++i) {
    const auto product = static_cast<float>(from[i] * factors[i * kStep]);
    all_finite &= static_cast<int>(std::abs(product) <= std::numeric_limits<float>::max());
    to[i] = product;
  }
  return all_finite != 0;
}

bool AllFinite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
}

// The channel of each weight in one row.
struct RowChannels {
  int64_t Of(int64_t position) const { return by_row ? first : first + position / taps; }

  bool by_row;
  int64_t first;
  int64_t taps;
};

// `row` counts through all groups.
RowChannels ChannelsOfRow(const WeightView& view, Side side, int64_t row) {
  const bool by_row = side == view.row_side;
  return {by_row, by_row ? row : row / view.rows * view.columns, view.taps};
}

bool ScaleFloat32(const Tensor& weights, const WeightView& view, Side side,
                  const std::vector<double>& factors, Tensor& scaled) {
  const int64_t length = view.columns * view.taps;
  const float* from = weights.data<float>();
  float* to = scaled.mutable_data<float>();
  std::vector<double> row_factors(side == view.row_side ? 0 : length);
  bool finite = true;
  for (int64_t row = 0; row < view.groups * view.rows; ++row, from += length, to += length) {
    const RowChannels channels = ChannelsOfRow(view, side, row);
    if (channels.by_row) {
      finite &= ScaleFloats<0>(from, &factors[row], length, to);
      continue;
    }
    if (row % view.rows == 0) {
      for (int64_t i = 0; i < length; ++i) row_factors[i] = factors[channels.Of(i)];
    }
    finite &= ScaleFloats<1>(from, row_factors.data(), length, to);
  }
  return finite;
}

bool ScaleAnyFloat(const Tensor& weights, const WeightView& view, Side side,
                   const std::vector<double>& factors, Tensor& scaled) {
  const int64_t length = view.columns * view.taps;
  const double highest = Highest(weights.dtype());
  std::vector<double> values(length);
  std::vector<double> peaks(factors.size());
  for (int64_t row = 0; row < view.groups * view.rows; ++row) {
    const RowChannels channels = ChannelsOfRow(view, side, row);
    weights.ReadDoubles(row * length, length, values.data());
    for (int64_t i = 0; i < length; ++i) {
      const int64_t channel = channels.Of(i);
      values[i] *= factors[channel];
      if (!(std::abs(values[i]) <= highest)) return false;
      peaks[channel] = std::max(peaks[channel], std::abs(values[i]));
    }
    scaled.WriteDoubles(row * length, length, values.data());
  }
  return weights.dtype() != DType::kFloat16 ||
         std::none_of(peaks.begin(), peaks.end(),
                      [](double peak) { return peak > 0 && peak < kSmallestNormalFloat16; });
}

template <typename Term>
std::vector<double> SumProducts(const Tensor& weights, const WeightView& view,
                                const std::vector<double>& input, Term term) {
  const int64_t length = view.columns * view.taps;
  std::vector<double> values(length);
  std::vector<double> sums(view.Channels(Side::kOutput));
  for (int64_t row = 0; row < view.groups * view.rows; ++row) {
    const RowChannels from = ChannelsOfRow(view, Side::kInput, row);
    const RowChannels to = ChannelsOfRow(view, Side::kOutput, row);
    weights.ReadDoubles(row * length, length, values.data());
    for (int64_t i = 0; i < length; ++i) sums[to.Of(i)] += term(values[i] * input[from.Of(i)]);
  }
  return sums;
}

}  // namespace

Tensor ScaleWeights(const Tensor& weights, const WeightView& view, Side side,
                    const std::vector<double>& factors) {
  Tensor scaled = Tensor::Allocate(weights.dtype(), weights.shape());
  const auto scale = weights.dtype() == DType::kFloat32 ? ScaleFloat32 : ScaleAnyFloat;
  return scale(weights, view, side, factors, scaled) ? scaled : Tensor();
}

std::vector<double> ApplyWeights(const Tensor& weights, const WeightView& view,
                                 const std::vector<double>& input) {
  return SumProducts(weights, view, input, [](double product) { return product; });
}

double LargestPartialSum(const Tensor& weights, const WeightView& view,
                         const std::vector<double>& input) {
  const std::vector<double> sums = ApplyWeights(weights, view, input);
  const std::vector<double> magnitudes =
      SumProducts(weights, view, input, [](double product) { return std::abs(product); });
  double largest = 0;
  // The positive terms alone, or the negative.
  for (size_t c = 0; c < sums.size(); ++c)
    largest = std::max(largest, (magnitudes[c] + std::abs(sums[c])) / 2);
  return largest;
}

Tensor FiniteList(DType dtype, const std::vector<double>& values) {
  const Tensor list = Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
  return AllFinite(list.ToDoubles()) ? list : Tensor();
}

}  // namespace tenon::weights
