#include "passes/quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tenon::quantize {
namespace {

// A bin's number is the exponent and the first 5 bits of the fraction, from 2^-32 up to 2^32.
constexpr int kDroppedBits = 18;
constexpr int32_t kFirstBin = std::bit_cast<int32_t>(0x1p-32F) >> kDroppedBits;
constexpr int32_t kBins = (std::bit_cast<int32_t>(0x1p32F) >> kDroppedBits) - kFirstBin;

// Cutting an element off costs more than its square says: it always errs towards zero, the largest
// elements decide the most, and other data has longer tails than the calibration's.
constexpr double kClippingWeight = 8;

// Each end is tried at so many places, each this much nearer to zero than the last.
constexpr int kCandidates = 96;
constexpr double kShrink = 0.96;

using Response = std::function<double(double)>;

struct Bin {
  double middle;
  double count;
  // The response there.
  double result;
  double slope;
};

Bin BinAt(double x, int64_t count, const Response& response) {
  const double h = std::abs(x) / 1024 + 0x1p-40;
  return {x, static_cast<double>(count), response(x),
          (response(x + h) - response(x - h)) / (2 * h)};
}

double SquaredError(const std::vector<Bin>& bins, const Interval& range, const Response& response) {
  const double step = (range.high - range.low) / 255, rounding = step * step / 12;
  const double at_low = response(range.low), at_high = response(range.high);
  double error = 0;
  for (const auto& [x, count, result, slope] : bins) {
    const double cut = x < range.low ? result - at_low : x > range.high ? result - at_high : 0;
    // Zero is a level, so a small element loses no more than itself.
    error += count * (slope * slope * std::min(x * x, rounding) + kClippingWeight * cut * cut);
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

Interval Histogram::BestRange(const Response& response, bool symmetric) const {
  std::vector<Bin> bins;
  for (int32_t index = 0; index < 2 * kBins; ++index) {
    if (counts_[index] == 0) continue;
    const int32_t start = (index % kBins + kFirstBin) << kDroppedBits;
    const double magnitude = std::bit_cast<float>(start + (1 << (kDroppedBits - 1)));
    const double x = std::clamp(index < kBins ? magnitude : -magnitude, extent_.low, extent_.high);
    bins.push_back(BinAt(x, counts_[index], response));
  }

  Interval best = symmetric ? Interval::Around0(extent_.Magnitude()) : extent_;
  double least = SquaredError(bins, best, response);
  const auto consider = [&](const Interval& range) {
    const double error = SquaredError(bins, range, response);
    if (std::isnan(error) || error >= least) return;
    least = error;
    best = range;
  };
  // The two ends hardly depend on each other, so they are moved in turn.
  for (int turn = 0; turn < (symmetric ? 1 : 4); ++turn) {
    for (int candidate = 0; candidate < kCandidates; ++candidate) {
      const double share = std::pow(kShrink, candidate);
      if (symmetric) {
        consider(Interval::Around0(extent_.Magnitude() * share));
      } else {
        consider(turn % 2 == 0 ? Interval{best.low, extent_.high * share}
                               : Interval{extent_.low * share, best.high});
      }
    }
  }
  return best;
}

}  // namespace tenon::quantize
