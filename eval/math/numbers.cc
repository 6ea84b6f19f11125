#include "eval/math/numbers.h"

#include <algorithm>

#include "eval/indexing.h"

namespace tenon::math {

void Read(const Tensor& tensor, int64_t first, int64_t count, double* values) {
  tensor.ReadDoubles(first, count, values);
}

void Read(const Tensor& tensor, int64_t first, int64_t count, Wide* values) {
  Ints bits(count);
  tensor.ReadInts(first, count, bits.data());
  const bool is_signed = IsSigned(tensor.dtype());
  for (int64_t i = 0; i < count; ++i) {
    values[i] = is_signed ? Wide{bits[i]} : Wide{static_cast<uint64_t>(bits[i])};
  }
}

void Write(Tensor& tensor, int64_t first, int64_t count, const double* values) {
  tensor.WriteDoubles(first, count, values);
}

void Write(Tensor& tensor, int64_t first, int64_t count, const Wide* values) {
  const Ints bits(values, values + count);
  tensor.WriteInts(first, count, bits.data());
}

BroadcastReader::BroadcastReader(const Tensor& tensor, const Ints& shape)
    : tensor_(tensor), shape_(shape), strides_(BroadcastStrides(tensor.shape(), shape)) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (run_ == 1) repeats_ = strides_[axis] == 0;
    if (repeats_ != (strides_[axis] == 0)) break;
    run_ *= shape[axis];
  }
}

template <typename T>
void BroadcastReader::Read(int64_t first, int64_t count, T* values) const {
  for (int64_t done = 0; done < count;) {
    int64_t offset = 0;
    int64_t rest = first + done;
    for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis]) {
      offset += rest % shape_[axis] * strides_[axis];
    }
    const int64_t length = std::min(count - done, run_ - (first + done) % run_);
    math::Read(tensor_, offset, repeats_ ? 1 : length, values + done);
    if (repeats_) std::fill_n(values + done + 1, length - 1, values[done]);
    done += length;
  }
}

template void BroadcastReader::Read(int64_t, int64_t, double*) const;
template void BroadcastReader::Read(int64_t, int64_t, Wide*) const;

}  // namespace tenon::math
