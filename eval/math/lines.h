#pragma once

#include <cstdint>
#include <vector>

#include "eval/indexing.h"
#include "ops/type_context.h"

namespace tenon::math {

// The lines along one axis of a row-major array. They are numbered alike in all arrays that differ
// only in that axis, so a kernel gets from its operand and puts to its result by one number.
class Lines {
 public:
  Lines(const Ints& shape, int64_t axis) {
    const int64_t rank = std::ssize(shape);
    axis = NormalizeAxis(axis, rank);
    length_ = shape[axis];
    stride_ = SizeBetween(shape, axis + 1, rank);
    count_ = SizeBetween(shape, 0, axis) * stride_;
  }

  int64_t count() const { return count_; }

  template <typename T>
  std::vector<T> Get(const std::vector<T>& array, int64_t line) const {
    std::vector<T> values(length_);
    const int64_t start = Start(line, length_);
    for (int64_t i = 0; i < length_; ++i) values[i] = array[start + i * stride_];
    return values;
  }

  // `array` has as many elements along the axis as `values` has.
  template <typename T>
  void Put(std::vector<T>& array, int64_t line, const std::vector<T>& values) const {
    const int64_t start = Start(line, std::ssize(values));
    for (int64_t i = 0; i < std::ssize(values); ++i) array[start + i * stride_] = values[i];
  }

 private:
  int64_t Start(int64_t line, int64_t length) const {
    return line / stride_ * length * stride_ + line % stride_;
  }

  int64_t count_;
  int64_t length_;
  int64_t stride_;
};

}  // namespace tenon::math
