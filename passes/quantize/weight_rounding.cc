#include "passes/quantize/weight_rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "passes/quantize/error_feedback.h"

namespace tenon::quantize {
namespace {

using Floats = std::span<const float>;

// Its product with an activation's scale is still a normal number.
constexpr float kLeastScale = 0x1p-60F;
constexpr float kLargestByte = 127, kLargestPair = 128, kLargestNibble = 15;

// To the nearest whole number within the bounds, in a form that compilers vectorise.
float Level(float x, float low, float high) {
  constexpr float kNoFraction = 0x1.8p23F;
  x = x < low ? low : x;
  return ((x > high ? high : x) + kNoFraction) - kNoFraction;
}

float PairedLevel(float x, float partner) {
  return Level(x, std::max(-kLargestByte, -kLargestPair - partner),
               std::min(kLargestByte, kLargestPair - partner));
}

// How much an error counts at each place of a group's rows.
std::vector<float> Importance(const WeightRows& rows, const InputMoments* inputs, int64_t group) {
  // An input that was quiet on the calibration data may not be so on other data.
  constexpr double kLeastImportance = 0.05;
  std::vector<float> importance(rows.depth(), 1);
  if (!inputs) return importance;
  const std::vector<double> powers = inputs->Powers(group);
  const double mean =
      std::accumulate(powers.begin(), powers.end(), 0.0) / static_cast<double>(powers.size());
  for (size_t k = 0; std::isnormal(mean) && k < powers.size(); ++k)
    importance[k] = static_cast<float>(kLeastImportance + powers[k] / mean);
  return importance;
}

// Rounds every weight again, by `round(row, place, target)`, which returns it as rounded. Returns
// what each row then loses on average.
template <typename Round>
std::vector<double> RoundWithFeedback(const WeightRows& rows, const InputMoments& inputs,
                                      Round round) {
  std::vector<double> lost(rows.count());
  const int64_t per_group = rows.count() / rows.groups;
  for (int64_t group = 0; group < rows.groups; ++group) {
    const std::vector<double> means = inputs.Means(group);
    for (int64_t block = 0; block < inputs.block_count(); ++block) {
      ErrorFeedback feedback(inputs.BlockAt(group, block), inputs.count());
      for (int64_t row = group * per_group; row < (group + 1) * per_group; ++row) {
        const float* weights = rows.Row(row);
        feedback.Apply(weights, [&](int64_t place, float target) {
          const float rounded = round(row, place, target);
          lost[row] += means[place] * (weights[place] - rounded);
          return rounded;
        });
      }
    }
  }
  return lost;
}

// The least scale at which no weight is cut off.
float FullScale(Floats weights, bool bounds_pairs) {
  float peak = 0, pair = 0;
  for (const float weight : weights) peak = std::max(peak, std::abs(weight));
  for (size_t k = 1; bounds_pairs && k < weights.size(); k += 2)
    pair = std::max(pair, std::abs(weights[k - 1] / 2 + weights[k] / 2));
  return std::max({kLeastScale, peak / kLargestByte, pair / (kLargestPair / 2)});
}

// Fills `levels`, and returns the squared error in steps.
float RoundAt(float scale, Floats weights, Floats importance, bool bounds_pairs, float* levels) {
  const float inverse = 1 / scale;
  const float *w = weights.data(), *counts = importance.data();
  const int64_t size = std::ssize(weights), pairs = bounds_pairs ? size / 2 : 0;
#pragma omp simd
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const float a = w[2 * pair] * inverse, b = w[2 * pair + 1] * inverse;
    const float half_excess = (a + b - std::clamp(a + b, -kLargestPair, kLargestPair)) / 2;
    const float first = Level(a - half_excess, -kLargestByte, kLargestByte);
    levels[2 * pair] = first;
    levels[2 * pair + 1] = PairedLevel(b - half_excess, first);
  }
#pragma omp simd
  for (int64_t k = 2 * pairs; k < size; ++k)
    levels[k] = Level(w[k] * inverse, -kLargestByte, kLargestByte);
  float error = 0;
#pragma omp simd reduction(+ : error)
  for (int64_t k = 0; k < size; ++k) {
    const float miss = w[k] * inverse - levels[k];
    error += counts[k] * miss * miss;
  }
  return error;
}

// A slightly other scale may suit a short row much better. Cutting off pays only for the few pairs
// that stand out.
float BestScale(Floats weights, Floats importance, bool bounds_pairs, float least, float* levels) {
  constexpr int kCandidates = 16;
  const float full = FullScale(weights, bounds_pairs);
  const float stride = bounds_pairs ? 0.015F : 0.004F, first = bounds_pairs ? 1.015F : 1.032F;
  float best = 0;
  double least_error = std::numeric_limits<double>::infinity();
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    const float scale = std::max(least, full * (first - stride * static_cast<float>(candidate)));
    const double error = static_cast<double>(scale) * scale *
                         RoundAt(scale, weights, importance, bounds_pairs, levels);
    if (error >= least_error) continue;
    least_error = error;
    best = scale;
  }
  return best;
}

struct Grid {
  float scale = kLeastScale;
  // From 0 to 15.
  float zero_point = 8;
};

// For given levels q, the best scale is <w, q> / <q, q>, and it lowers the squared error by
// <w, q>² / <q, q>. So each candidate only proposes the levels.
Grid BestGrid(Floats weights, Floats importance, bool symmetric) {
  constexpr int kCandidates = 12;
  constexpr float kFirstShare = 1.06F, kStride = 0.026F;
  float low = 0, high = 0;
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  const float full =
      symmetric ? std::max(high / 7, low / -8) : high / kLargestNibble - low / kLargestNibble;
  Grid best;
  if (full < kLeastScale) return best;

  float most_gain = 0;
  const float *w = weights.data(), *counts = importance.data();
  const int64_t size = std::ssize(weights);
  const auto consider = [&](float share, float zero_point) {
    const float unit = 1 / full, inverse = 1 / share;
    float product = 0, norm = 0;
#pragma omp simd reduction(+ : product, norm)
    for (int64_t k = 0; k < size; ++k) {
      const float x = w[k] * unit;
      const float level = Level(x * inverse, -zero_point, kLargestNibble - zero_point);
      product += counts[k] * level * x;
      norm += counts[k] * level * level;
    }
    if (norm == 0 || product * product <= most_gain * norm) return;
    most_gain = product * product / norm;
    best = {full * (product / norm), zero_point};
  };
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    const float share = kFirstShare - kStride * static_cast<float>(candidate);
    if (symmetric) {
      consider(share, 8);
    } else {
      // The two zero points that put the levels' middle nearest to the weights'.
      const float below = Level(7 - (low / 2 + high / 2) / (full * share), 0, kLargestNibble - 1);
      consider(share, below);
      consider(share, below + 1);
    }
  }
  return best;
}

float WithHalfDigits(float x) {
  constexpr uint32_t kDropped = (1U << 13) - 1;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + kDropped / 2) & ~kDropped);
}

// Of an int8 or a uint8.
std::byte AsByte(float level) { return static_cast<std::byte>(static_cast<int>(level) & 0xFF); }

}  // namespace

RoundedWeights RoundToBytes(const WeightRows& rows, const InputMoments* inputs,
                            const ByteRounding& rounding) {
  const int64_t depth = rows.depth();
  const Ints list = rounding.per_row ? Ints{rows.count()} : Ints{};
  const float zero_point = rounding.dtype == DType::kUInt8 ? 128 : 0;
  RoundedWeights rounded = {Tensor::Allocate(rounding.dtype, rows.weights.shape()),
                            Tensor::Allocate(DType::kFloat32, list),
                            Tensor::Full(rounding.dtype, list, zero_point)};
  const auto least = [&](int64_t row) {
    return rounding.least_scales.empty() ? 0 : rounding.least_scales[row];
  };
  float common_scale = 0;
  for (int64_t row = 0; !rounding.per_row && row < rows.count(); ++row) {
    common_scale = std::max(
        {common_scale, least(row), FullScale(Floats(rows.Row(row), depth), rounding.bounds_pairs)});
  }

  float* scales = rounded.scales.mutable_data<float>();
  std::byte* bytes = rounded.levels.mutable_bytes();
  std::vector<float> importance, levels(depth);
  for (int64_t row = 0, per_group = rows.count() / rows.groups; row < rows.count(); ++row) {
    if (row % per_group == 0) importance = Importance(rows, inputs, row / per_group);
    const Floats weights(rows.Row(row), depth);
    const float scale = rounding.per_row ? BestScale(weights, importance, rounding.bounds_pairs,
                                                     least(row), levels.data())
                                         : common_scale;
    RoundAt(scale, weights, importance, rounding.bounds_pairs, levels.data());
    scales[rounding.per_row ? row : 0] = scale;
    for (int64_t k = 0; k < depth; ++k) bytes[row * depth + k] = AsByte(levels[k] + zero_point);
  }
  if (!inputs) return rounded;

  rounded.lost = RoundWithFeedback(rows, *inputs, [&](int64_t row, int64_t place, float target) {
    const float scale = scales[rounding.per_row ? row : 0];
    const int64_t partner = place ^ 1;
    const float other = rounding.bounds_pairs && partner < depth
                            ? static_cast<float>(static_cast<int8_t>(bytes[row * depth + partner]))
                            : 0;
    const float level = PairedLevel(target / scale, other);
    bytes[row * depth + place] = AsByte(level + zero_point);
    return level * scale;
  });
  return rounded;
}

RoundedWeights RoundToNibbles(const WeightRows& rows, const InputMoments* inputs, int64_t block,
                              bool symmetric) {
  const int64_t depth = rows.depth();
  const Ints blocks = {rows.count(), (depth + block - 1) / block};
  const DType dtype = symmetric ? DType::kInt8 : DType::kUInt8;
  RoundedWeights rounded = {Tensor::Allocate(dtype, rows.weights.shape()),
                            Tensor::Allocate(DType::kFloat32, blocks),
                            Tensor::Allocate(dtype, blocks)};
  float* scales = rounded.scales.mutable_data<float>();
  std::byte* zero_points = rounded.zero_points.mutable_bytes();
  std::byte* bytes = rounded.levels.mutable_bytes();

  const auto round = [&](int64_t row, int64_t place, float target) {
    const int64_t index = row * blocks[1] + place / block;
    const auto zero_point = static_cast<float>(zero_points[index]);
    const float lowest = symmetric ? -8 : -zero_point;
    const float level = Level(target / scales[index], lowest, lowest + kLargestNibble);
    bytes[row * depth + place] = AsByte(level + zero_point);
    return level * scales[index];
  };

  const std::vector<float> importance = Importance(rows, inputs, 0);
  for (int64_t row = 0, index = 0; row < rows.count(); ++row) {
    for (int64_t first = 0; first < depth; first += block, ++index) {
      const Floats weights(rows.Row(row) + first, std::min(block, depth - first));
      const Grid grid =
          BestGrid(weights, Floats(importance).subspan(first, weights.size()), symmetric);
      scales[index] = WithHalfDigits(grid.scale);
      zero_points[index] = AsByte(symmetric ? 0 : grid.zero_point);
      for (int64_t k = 0; !inputs && k < std::ssize(weights); ++k)
        round(row, first + k, weights[k]);
    }
  }
  if (inputs) rounded.lost = RoundWithFeedback(rows, *inputs, round);
  return rounded;
}

}  // namespace tenon::quantize
