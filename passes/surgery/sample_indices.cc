#include "passes/surgery/sample_indices.h"

#include "eval/indexing.h"

namespace tenon::surgery {

std::optional<SampleIndices> FirstSampleOfIndices(const Tensor& indices, int64_t samples) {
  const Ints all = indices.ToInts();
  const Ints strides = RowMajorStrides(indices.shape());
  for (int64_t axis = 0; axis + 1 < indices.rank(); ++axis) {
    if (indices.dim(axis) != samples) continue;
    for (int64_t data_axis = 0; data_axis < indices.dim(-1); ++data_axis) {
      Ints first;
      bool is_alike = true;
      for (int64_t i = 0; is_alike && i < indices.size(); ++i) {
        const int64_t sample = i / strides[axis] % samples;
        is_alike =
            all[i] == (i % indices.dim(-1) == data_axis ? sample : all[i - sample * strides[axis]]);
        if (sample == 0) first.push_back(all[i]);
      }
      if (!is_alike) continue;
      Ints shape = indices.shape();
      shape[axis] = 1;
      return SampleIndices{axis, data_axis, Tensor::FromInts(indices.dtype(), shape, first)};
    }
  }
  return std::nullopt;
}

}  // namespace tenon::surgery
