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
  const double largest = RangeOf(tensor).LargestMagnitude();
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

// Counts some of the elements, and keeps the worst.
struct Tally {
  int64_t count = 0;
  int64_t worst = 0;
  double worst_error = -1;

  void Add(int64_t index, double error) {
    ++count;
    if (error <= worst_error) return;
    worst = index;
    worst_error = error;
  }
};

struct Errors {
  double largest = 0;
  // Of what `atol` and `rtol` leave unexplained.
  double sum = 0;
  Tally too_far;
  Tally flips;
};

Errors ErrorsOfAmounts(const Tensor& actual, const Tensor& expected, const Allowance& allowance) {
  Errors errors;
  ForEachPair(actual, expected, [&](int64_t index, double a, double e) {
    if (AreSame(a, e)) return;
    if (!std::isfinite(a) || !std::isfinite(e)) return errors.flips.Add(index, kInfinity);
    const double error = std::abs(a - e);
    errors.largest = std::max(errors.largest, error);
    const double excess = error - allowance.atol - allowance.rtol * std::abs(e);
    if (excess <= 0) return;
    errors.sum += excess;
    if (!allowance.measured || excess > allowance.measured(e)) errors.too_far.Add(index, error);
  });
  return errors;
}

Errors ErrorsOfIntegers(const Tensor& actual, const Tensor& expected) {
  Errors errors;
  for (int64_t index = 0; index < actual.size(); ++index) {
    if (actual.IntAt(index) == expected.IntAt(index)) continue;
    // Two large integers may be one double.
    const double error = std::max(1.0, std::abs(actual.DoubleAt(index) - expected.DoubleAt(index)));
    errors.largest = std::max(errors.largest, error);
    errors.flips.Add(index, error);
  }
  return errors;
}

Allowance AllowanceOf(const Tolerance& tolerance, const Tensor& expected) {
  const bool has_share = tolerance.share > 0 && IsFloat(expected.dtype());
  return {.atol = tolerance.atol + (has_share ? tolerance.share * Spread(expected) : 0),
          .rtol = tolerance.rtol};
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  return IsFloat(tensor.dtype()) ? Format("{:.7g}", tensor.DoubleAt(index))
                                 : Format("{}", tensor.IntAt(index));
}

std::string KindText(const Datum& datum) {
  if (datum.IsNone()) return "absent";
  if (datum.IsTensor()) return ToString(datum.tensor(), 0);
  if (datum.IsMap()) return "a map";
  if (datum.IsMapSequence()) return Format("a sequence of {} maps", datum.maps().size());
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

std::vector<Tensor> TensorsOf(const Datum& datum) {
  if (datum.IsNone()) return {};
  if (datum.IsTensor()) return {datum.tensor()};
  if (datum.IsSequence()) return datum.sequence();
  std::vector<Tensor> tensors;
  for (const TensorMap& map : datum.maps()) tensors.insert(tensors.end(), {map.keys, map.values});
  return tensors;
}

bool HasValues(const Datum& datum) {
  return std::ranges::any_of(
      TensorsOf(datum), [](const Tensor& tensor) { return RangeOf(tensor).nans < tensor.size(); });
}

bool IsFinite(const Datum& datum) {
  return std::ranges::all_of(
      TensorsOf(datum), [](const Tensor& tensor) { return RangeOf(tensor).CountNonFinite() == 0; });
}

Difference CompareValues(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  return CompareWithin(actual, expected, AllowanceOf(tolerance, expected));
}

Difference CompareWithin(const Tensor& actual, const Tensor& expected, const Allowance& allowance) {
  const bool floats = IsFloat(actual.dtype()) && IsFloat(expected.dtype());
  const bool integers = IsInteger(actual.dtype()) && IsInteger(expected.dtype());
  if (actual.shape() != expected.shape() ||
      (!floats && !integers && actual.dtype() != expected.dtype())) {
    return OtherKind(actual, expected);
  }
  if (actual == expected) return {};
  if (!IsComputable(actual.dtype())) return {kInfinity, "its bytes differ"};

  const Errors errors = floats || allowance.measured ? ErrorsOfAmounts(actual, expected, allowance)
                                                     : ErrorsOfIntegers(actual, expected);
  const bool flipped = errors.flips.count > allowance.flips;
  if (flipped || errors.too_far.count > 0) {
    const Tally& tally = flipped ? errors.flips : errors.too_far;
    return {std::max(errors.largest, tally.worst_error),
            Format("{} of {} elements differ; at {} it is {}, and was {}",
                   errors.too_far.count + (flipped ? errors.flips.count : 0), actual.size(),
                   ToString(PositionOf(tally.worst, actual.shape())),
                   ElementText(actual, tally.worst), ElementText(expected, tally.worst))};
  }
  const double mean = errors.sum / static_cast<double>(std::max<int64_t>(actual.size(), 1));
  if (mean <= allowance.mean_error) return {errors.largest};
  return {errors.largest,
          Format("its elements differ by {:.3g} on average, and rounding explains {:.3g}", mean,
                 allowance.mean_error)};
}

Difference CompareData(const Datum& actual, const Datum& expected, const Tolerance& tolerance) {
  return CompareEachWithin(actual, expected, [&](const Tensor& tensor, size_t) {
    return AllowanceOf(tolerance, tensor);
  });
}

Difference CompareEachWithin(const Datum& actual, const Datum& expected,
                             const std::function<Allowance(const Tensor&, size_t)>& allowance) {
  const std::vector<Tensor> now = TensorsOf(actual), before = TensorsOf(expected);
  const auto kind = [](const Datum& datum) {
    return std::array{datum.IsTensor(), datum.IsSequence(), datum.IsMap(), datum.IsMapSequence()};
  };
  if (kind(actual) != kind(expected) || now.size() != before.size())
    return OtherKind(actual, expected);
  Difference whole;
  for (size_t i = 0; i < now.size() && whole.problem.empty(); ++i) {
    Difference part = now[i].dtype() == before[i].dtype()
                          ? CompareWithin(now[i], before[i], allowance(before[i], i))
                          : OtherKind(now[i], before[i]);
    if (expected.IsTensor()) return part;
    whole.Include(part, Format("tensor {}", i));
  }
  return whole;
}

}  // namespace tenon
