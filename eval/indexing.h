// Index arithmetic that kernels share. Strides are in elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/tensor.h"

namespace tenon {

Ints RowMajorStrides(const Ints& shape);

// Strides that read a row-major tensor of `shape` as though it were broadcast to `result`.
Ints BroadcastStrides(const Ints& shape, const Ints& result);

// The product of shape[first, last).
int64_t SizeBetween(const Ints& shape, int64_t first, int64_t last);

// Steps `index` to the next position of `shape` in row-major order; false after the last.
inline bool NextIndex(Ints& index, const Ints& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t OffsetOf(const Ints& index, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// Copies a `shape` of elements, each `width` bytes, between two strided views. Strides may be zero
// or negative. It runs near memory speed, transposes included, since folding moves whole weights.
void CopyStrided(const Ints& shape, size_t width, const std::byte* from, const Ints& from_strides,
                 std::byte* to, const Ints& to_strides);

Tensor BroadcastTo(const Tensor& tensor, const Ints& shape);
Tensor Transposed(const Tensor& tensor, const Ints& permutation);

// The same values, in a wider type if the tensor's is narrower than a byte. Cast packs them again.
Tensor InWholeBytes(const Tensor& tensor);

}  // namespace tenon
