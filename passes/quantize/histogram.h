#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/interval.h"

namespace tenon::quantize {

// How often a value's elements were of each size. Bins are 3% wide at every magnitude, so the range
// need not be known in advance, and one pass over the data does.
class Histogram {
 public:
  Histogram();

  // Of float32. An infinity counts as the largest finite element of its sign.
  void Add(const Tensor& tensor);

  // It includes 0.
  const Interval& extent() const { return extent_; }
  // The range, around 0, with which 256 levels give the least squared error in `response` of the
  // value.
  Interval BestRange(const std::function<double(double)>& response, bool symmetric) const;

 private:
  // For each sign, the bins by magnitude.
  std::vector<int64_t> counts_;
  Interval extent_ = {0, 0};
};

}  // namespace tenon::quantize
