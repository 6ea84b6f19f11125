#pragma once

#include <cstdint>
#include <string>

#include "eval/datum.h"
#include "verify/tolerance.h"

namespace tenon {

struct ValueRange {
  // Of the finite elements; 0 if there are none.
  double lowest = 0;
  double highest = 0;
  int64_t infinities = 0;
  int64_t nans = 0;
};

// All zeros for a type that tenon only carries.
ValueRange RangeOf(const Tensor& tensor);

struct Difference {
  // The largest absolute error. Infinite where there is no number for it: for another shape or
  // type, or for a NaN or an infinity on one side only.
  double max_error = 0;
  // What is out of tolerance; empty if nothing is.
  std::string problem = {};
  // Which of an oracle's samples shows the problem.
  size_t sample = 0;

  // Keeps the larger error and the first problem. `place` says where `part` was found.
  void Include(const Difference& part, const std::string& place);
};

// Shapes, integers, and the places of NaNs and infinities must be equal. Two float types may be
// compared with each other, as may two integer types.
Difference CompareValues(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

// As CompareValues, but the types must be equal too. Sequences are compared tensor by tensor.
Difference CompareData(const Datum& actual, const Datum& expected, const Tolerance& tolerance);

// Whether it has an element that is not NaN. Two results that have none agree, and that shows
// nothing.
bool HasValues(const Datum& datum);

}  // namespace tenon
