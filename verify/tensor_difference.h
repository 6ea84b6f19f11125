#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "eval/datum.h"
#include "verify/tolerance.h"
#include "verify/verified.h"

namespace tenon {

struct ValueRange {
  // Of the finite elements; 0 if there are none.
  double lowest = 0;
  double highest = 0;
  int64_t infinities = 0;
  int64_t nans = 0;

  double LargestMagnitude() const { return std::max(-lowest, highest); }
  int64_t CountNonFinite() const { return infinities + nans; }
};

// All zeros for a type that tenon only carries.
ValueRange RangeOf(const Tensor& tensor);

// Calls `visit(index, a, b)` for each pair of elements of two computable tensors of one size.
template <typename Visit>
void ForEachPair(const Tensor& first, const Tensor& second, Visit visit) {
  constexpr int64_t kChunk = 1024;
  std::array<double, kChunk> a, b;
  for (int64_t start = 0; start < first.size(); start += kChunk) {
    const int64_t count = std::min(kChunk, first.size() - start);
    first.ReadDoubles(start, count, a.data());
    second.ReadDoubles(start, count, b.data());
    for (int64_t i = 0; i < count; ++i) visit(start + i, a[i], b[i]);
  }
}

inline bool AreSame(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// A tensor itself, a sequence's tensors, or each map's keys and values.
std::vector<Tensor> TensorsOf(const Datum& datum);

// How far one tensor may be off. An element e may be off by `measured(e) + atol + rtol * |e|`.
struct Allowance {
  // May be empty. Without it, integers that differ are flips.
  std::function<double(double)> measured = {};
  double atol = 0;
  double rtol = 0;
  // Of the errors beyond `atol + rtol * |e|`.
  double mean_error = std::numeric_limits<double>::infinity();
  // How many elements may be another integer, or differ in being NaN or infinite.
  int64_t flips = 0;
};

struct Difference {
  // The largest absolute error. Infinite where there is no number for it: for another shape or
  // type, or for a NaN or an infinity on one side only.
  double max_error = 0;
  // What is out of tolerance; empty if nothing is.
  std::string problem = {};
  // The last of an oracle's samples that was run, which shows the problem if there is one.
  size_t sample = 0;
  // From an oracle: one for each output that was compared.
  std::vector<OutputAgreement> outputs = {};

  // Keeps the larger error and the first problem. `place` says where `part` was found.
  void Include(const Difference& part, const std::string& place);
};

// Shapes, integers, and the places of NaNs and infinities must be equal. Two float types may be
// compared with each other, as may two integer types.
Difference CompareValues(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);
Difference CompareWithin(const Tensor& actual, const Tensor& expected, const Allowance& allowance);

// As CompareValues, but the types must be equal too. Sequences are compared tensor by tensor.
Difference CompareData(const Datum& actual, const Datum& expected, const Tolerance& tolerance);
// `allowance` is asked about each of the expected tensors, with its place in TensorsOf.
Difference CompareEachWithin(const Datum& actual, const Datum& expected,
                             const std::function<Allowance(const Tensor&, size_t)>& allowance);

// Whether it has an element that is not NaN. Two results that have none agree, and that shows
// nothing.
bool HasValues(const Datum& datum);
bool IsFinite(const Datum& datum);

}  // namespace tenon
