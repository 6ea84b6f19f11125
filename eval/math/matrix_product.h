#pragma once

#include <vector>

#include "ir/tensor.h"

namespace tenon::math {

template <typename T>
struct Array {
  Ints shape;
  std::vector<T> values;
};

// NumPy's matmul, in double or Wide, of operands that suit each other and give some elements. The
// result keeps the axis of size 1 that a vector operand is given, so its rank is at least 2.
template <typename T>
Array<T> MatrixProduct(Array<T> a, Array<T> b);

}  // namespace tenon::math
