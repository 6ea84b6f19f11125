#include "verify/tensor_difference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Elements are converted this many at a time.
constexpr int64_t kChunk = 1024;
// The largest of a few thousand bell-shaped values is about this many times their lowest decile.
constexpr double kLargestOverDecile = 32;
constexpr int64_t kMaxSampledElements = 4096;

// The largest magnitude, unless that stands far above the rest. A tensor that is mostly a mask's
// -1e9 must not excuse errors in its other elements, so repeats of the largest do not count.
double Spread(const Tensor& tensor) {
  const ValueRange range = RangeOf(tensor);
  const double largest = std::max(-range.lowest, range.highest);
  std::vector<double> magnitudes;
  const int64_t stride = tensor.size() / kMaxSampledElements | 1;
  for (int64_t index = 0; index < tensor.size(); index += stride) {
    const double magnitude = std::abs(tensor.DoubleAt(index));
    if (magnitude > 0 && magnitude < largest) magnitudes.push_back(magnitude);
  }
  if (magnitudes.empty()) return 0;
  const auto decile = magnitudes.begin() + static_cast<ptrdiff_t>((magnitudes.size() + 7) / 10);
  std::nth_element(magnitudes.begin(), decile, magnitudes.end());
  return std::min(largest, kLargestOverDecile * *decile);
}

Ints PositionOf(int64_t index, const Ints& shape) {
  Ints position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

// Counts the elements that are out of tolerance, and keeps the worst.
struct Tally {
  double max_error = 0;
  int64_t count = 0;
  int64_t worst = 0;
  double worst_error = -1;

  void Add(int64_t index, double error, bool tolerated) {
    max_error = std::max(max_error, error);
    if (tolerated) return;
    ++count;
    if (error <= worst_error) return;
    worst = index;
    worst_error = error;
  }
};

void TallyFloats(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                 Tally& tally) {
  const double floor =
      tolerance.atol + (tolerance.share > 0 ? tolerance.share * Spread(expected) : 0);
  std::array<double, kChunk> a, e;
  for (int64_t first = 0; first < actual.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, actual.size() - first);
    actual.ReadDoubles(first, count, a.data());
    expected.ReadDoubles(first, count, e.data());
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(a[i]) && std::isfinite(e[i])) {
        const double error = std::abs(a[i] - e[i]);
        tally.Add(first + i, error, error <= floor + tolerance.rtol * std::abs(e[i]));
      } else if (a[i] != e[i] && !(std::isnan(a[i]) && std::isnan(e[i]))) {
        tally.Add(first + i, kInfinity, false);
      }
    }
  }
}

void TallyIntegers(const Tensor& actual, const Tensor& expected, Tally& tally) {
  if (actual == expected) return;
  for (int64_t index = 0; index < actual.size(); ++index) {
    if (actual.IntAt(index) == expected.IntAt(index)) continue;
    // Two large integers may be one double.
    tally.Add(index, std::max(1.0, std::abs(actual.DoubleAt(index) - expected.DoubleAt(index))),
              false);
  }
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  return IsFloat(tensor.dtype()) ? Format("{:.7g}", tensor.DoubleAt(index))
                                 : Format("{}", tensor.IntAt(index));
}

std::string KindText(const Datum& datum) {
  if (datum.IsNone()) return "absent";
  if (datum.IsTensor()) return ToString(datum.tensor(), 0);
  return Format("a sequence of {} tensors", datum.sequence().size());
}

Difference OtherKind(const Datum& actual, const Datum& expected) {
  return {kInfinity, Format("it is {}, and was {}", KindText(actual), KindText(expected))};
}

}  // namespace

void Difference::Include(const Difference& part, const std::string& place) {
  max_error = std::max(max_error, part.max_error);
  if (problem.empty() && !part.problem.empty()) problem = Format("{}: {}", place, part.problem);
}

ValueRange RangeOf(const Tensor& tensor) {
  if (!IsComputable(tensor.dtype())) return {};
  ValueRange range = {kInfinity, -kInfinity};
  std::array<double, kChunk> values;
  for (int64_t first = 0; first < tensor.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, tensor.size() - first);
    tensor.ReadDoubles(first, count, values.data());
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(values[i])) {
        range.lowest = std::min(range.lowest, values[i]);
        range.highest = std::max(range.highest, values[i]);
      } else {
        ++(std::isnan(values[i]) ? range.nans : range.infinities);
      }
    }
  }
  if (range.lowest > range.highest) range.lowest = range.highest = 0;
  return range;
}

bool HasValues(const Datum& datum) {
  if (datum.IsSequence()) return std::ranges::any_of(datum.sequence(), HasValues);
  return datum.IsTensor() && RangeOf(datum.tensor()).nans < datum.tensor().size();
}

Difference CompareValues(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const bool floats = IsFloat(actual.dtype()) && IsFloat(expected.dtype());
  const bool integers = IsInteger(actual.dtype()) && IsInteger(expected.dtype());
  if (actual.shape() != expected.shape() ||
      (!floats && !integers && actual.dtype() != expected.dtype())) {
    return OtherKind(actual, expected);
  }
  if (!IsComputable(actual.dtype()))
    return actual == expected ? Difference() : Difference{kInfinity, "its bytes differ"};

  Tally tally;
  floats ? TallyFloats(actual, expected, tolerance, tally) : TallyIntegers(actual, expected, tally);
  if (tally.count == 0) return {tally.max_error};
  return {tally.max_error,
          Format("{} of {} elements differ; at {} it is {}, and was {}", tally.count, actual.size(),
                 ToString(PositionOf(tally.worst, actual.shape())),
                 ElementText(actual, tally.worst), ElementText(expected, tally.worst))};
}

Difference CompareData(const Datum& actual, const Datum& expected, const Tolerance& tolerance) {
  if (actual.IsNone() && expected.IsNone()) return {};
  if (actual.IsTensor() && expected.IsTensor() && actual.dtype() == expected.dtype())
    return CompareValues(actual.tensor(), expected.tensor(), tolerance);
  if (!actual.IsSequence() || !expected.IsSequence() ||
      actual.sequence().size() != expected.sequence().size()) {
    return OtherKind(actual, expected);
  }
  Difference whole;
  for (size_t i = 0; i < actual.sequence().size() && whole.problem.empty(); ++i) {
    whole.Include(CompareData(actual.sequence()[i], expected.sequence()[i], tolerance),
                  Format("tensor {}", i));
  }
  return whole;
}

}  // namespace tenon
