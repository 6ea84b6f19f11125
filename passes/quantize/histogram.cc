#include "passes/quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace tenon::quantize {
namespace {

// A bin's number is the exponent and the first 5 bits of the fraction, from 2^-32 up to 2^32.
constexpr int kDroppedBits = 18;
constexpr int32_t kFirstBin = std::bit_cast<int32_t>(0x1p-32F) >> kDroppedBits;
constexpr int32_t kBins = (std::bit_cast<int32_t>(0x1p32F) >> kDroppedBits) - kFirstBin;

// Cutting an element off costs more than its square says: it always errs towards zero, the largest
// elements decide the most, and other data has longer tails than the calibration's.
const double kClippingWeight = std::getenv("CW") ? std::atof(std::getenv("CW")) : 4;

// Each end is tried at so many places, each this much nearer to zero than the last.
constexpr int kCandidates = 64;
constexpr double kShrink = 0.96;

struct Bin {
  double middle;
  double count;
};

double SquaredError(const std::vector<Bin>& bins, const Interval& range) {
  const double step = (range.high - range.low) / 255, rounding = step * step / 12;
  double error = 0;
  for (const auto& [x, count] : bins) {
    const double cut = x - std::clamp(x, range.low, range.high);
    // Zero is a level, so a small element loses no more than itself.
    error += count * (std::min(x * x, rounding) + kClippingWeight * cut * cut);
  }
  return error;
}

}  // namespace

Histogram::Histogram() : counts_(size_t{2} * kBins) {}

void Histogram::Add(const Tensor& tensor) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const float* x = tensor.data<float>();
  const int64_t size = tensor.size();
  float low = 0, high = 0;
  for (int64_t i = 0; i < size; ++i) {
    const int32_t bin = (std::bit_cast<int32_t>(std::abs(x[i])) >> kDroppedBits) - kFirstBin;
    ++counts_[(std::signbit(x[i]) ? kBins : 0) + std::clamp(bin, 0, kBins - 1)];
    if (x[i] < low && x[i] >= -kLargest) low = x[i];
    if (x[i] > high && x[i] <= kLargest) high = x[i];
  }
  extent_ = Hull(extent_, {low, high});
}

Interval Histogram::BestRange(const Interval& matters, bool symmetric) const {
  const Interval extent = Hull(Clamp(extent_, matters), {0, 0});
  std::vector<Bin> bins;
  for (int32_t index = 0; index < 2 * kBins; ++index) {
    if (counts_[index] == 0) continue;
    const int32_t start = (index % kBins + kFirstBin) << kDroppedBits;
    const double magnitude = std::bit_cast<float>(start + (1 << (kDroppedBits - 1)));
    bins.push_back({std::clamp(index < kBins ? magnitude : -magnitude, extent.low, extent.high),
                    static_cast<double>(counts_[index])});
  }

  Interval best = symmetric ? Interval::Around0(extent.Magnitude()) : extent;
  double least = SquaredError(bins, best);
  const auto consider = [&](const Interval& range) {
    const double error = SquaredError(bins, range);
    if (error >= least) return;
    least = error;
    best = range;
  };
  // The two ends hardly depend on each other, so they are moved in turn.
  for (int turn = 0; turn < (symmetric ? 1 : 4); ++turn) {
    for (int candidate = 0; candidate < kCandidates; ++candidate) {
      const double share = std::pow(kShrink, candidate);
      if (symmetric) {
        consider(Interval::Around0(extent.Magnitude() * share));
      } else {
        consider(turn % 2 == 0 ? Interval{best.low, extent.high * share}
                               : Interval{extent.low * share, best.high});
      }
    }
  }
  return best;
}

}  // namespace tenon::quantize
