// The two kinds of number that math kernels compute in: double for floats, Wide for the rest.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.h"

namespace tenon::math {

// Holds every int64 and every uint64, so comparing, dividing and adding need no case for the sign
// and cannot overflow. A result wraps around when it is written to a tensor.
using Wide = __int128_t;

inline double Times(double a, double b) { return a * b; }
// Modulo 2^64.
inline Wide Times(Wide a, Wide b) { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); }

template <typename T>
bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Both give NaN if either operand is.
template <typename T>
T Larger(T a, T b) {
  return a < b || IsNan(b) ? b : a;
}
template <typename T>
T Smaller(T a, T b) {
  return b < a || IsNan(b) ? b : a;
}

void Read(const Tensor& tensor, int64_t first, int64_t count, double* values);
void Read(const Tensor& tensor, int64_t first, int64_t count, Wide* values);
void Write(Tensor& tensor, int64_t first, int64_t count, const double* values);
void Write(Tensor& tensor, int64_t first, int64_t count, const Wide* values);

template <typename T>
std::vector<T> ReadAll(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  Read(tensor, 0, tensor.size(), values.data());
  return values;
}

template <typename T>
void WriteAll(Tensor& tensor, const std::vector<T>& values) {
  Write(tensor, 0, tensor.size(), values.data());
}

// Reads a tensor as though it were broadcast to a shape that is not empty, without expanding it.
class BroadcastReader {
 public:
  BroadcastReader(const Tensor& tensor, const Ints& shape);

  template <typename T>
  void Read(int64_t first, int64_t count, T* values) const;

 private:
  const Tensor& tensor_;
  Ints shape_;
  Ints strides_;
  // The trailing axes form runs of this length, each either contiguous or one repeated element.
  int64_t run_ = 1;
  bool repeats_ = false;
};

}  // namespace tenon::math
