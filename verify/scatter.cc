#include "verify/scatter.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tenon {
namespace {

// How many times the measured error is allowed: for one element, and for their mean or number.
constexpr double kElementMargin = 4;
constexpr double kMeanMargin = 2;
// What few elements show varies more from run to run. This over the root of their number is added.
constexpr double kMarginOfOne = 8;
// A group with fewer elements takes in larger ones.
constexpr int64_t kLeastGroup = 32;
// Any element may be off by this many units in its last place.
constexpr double kLastPlaces = 4;

double Margin(double usual, double count) { return usual + kMarginOfOne / std::sqrt(count); }

// Bytes are quantised numbers. Other integers are positions or counts, and have no near misses.
bool IsAmount(DType dtype) { return IsFloat(dtype) || (IsInteger(dtype) && BitWidth(dtype) == 8); }

}  // namespace

// Each group is four times as large as the one before, and 1 lies in the middle.
size_t Scatter::GroupOf(double magnitude) {
  const auto exponent = static_cast<int64_t>(std::bit_cast<uint64_t>(magnitude) >> 52 & 0x7ff);
  return std::clamp<int64_t>(exponent / 2 - 512 + kGroups / 2, 0, kGroups - 1);
}

void Scatter::Add(const Tensor& jittered, const Tensor& plain) {
  if (jittered.shape() != plain.shape()) return NoteOtherShape();
  if (!IsComputable(plain.dtype())) return;
  std::array<double, kGroups> largest = {};
  std::array<int64_t, kGroups> members = {};
  double sum = 0, squares = 0, flips = 0;
  const bool is_float = IsFloat(plain.dtype());
  ForEachPair(jittered, plain, [&](int64_t /*index*/, double moved, double still) {
    if (!std::isfinite(moved) || !std::isfinite(still)) {
      flips += AreSame(moved, still) ? 0 : 1;
      return;
    }
    const double error = std::abs(moved - still);
    const size_t group = GroupOf(still);
    largest[group] = std::max(largest[group], error);
    // An element that does not move, such as a Relu's zero, says nothing of those near it.
    members[group] += error > 0 ? 1 : 0;
    sum += error;
    squares += error * error;
    flips += !is_float && error > 0 ? 1 : 0;
  });
  if (flips > 0)
    flips_ = std::max<int64_t>(flips_, std::llround(flips * Margin(kMeanMargin, flips)));
  if (squares == 0) return;

  // Of a softmax's thousand elements, a few may have all the error.
  const double effective_count = sum * sum / squares;
  mean_error_ = std::max(
      mean_error_, Margin(kMeanMargin, effective_count) * sum / static_cast<double>(plain.size()));
  double error = 0;
  int64_t count = 0;
  for (size_t group = 0, end = 0; group < kGroups; ++group) {
    for (; end < kGroups && (end <= group + 1 || count < kLeastGroup); ++end) {
      error = std::max(error, largest[end]);
      count += members[end];
    }
    const double margin = Margin(kElementMargin, std::min<double>(count, effective_count));
    error_[group] = std::max(error_[group], margin * error);
  }
}

Allowance Scatter::For(const Tensor& expected) const {
  const DType dtype = expected.dtype();
  if (!IsAmount(dtype)) return {.flips = flips_};
  if (!IsFloat(dtype))
    return {[error = error_.back()](double) { return error; }, 0, 0, mean_error_};
  // Library functions near their zeros are exact only in proportion to their usual results.
  const double scale = std::min(1.0, RangeOf(expected).LargestMagnitude());
  return {[error = error_](double magnitude) { return error[GroupOf(magnitude)]; },
          Epsilon(dtype) * scale, kLastPlaces * Epsilon(dtype), mean_error_, flips_};
}

}  // namespace tenon
