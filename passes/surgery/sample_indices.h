#pragma once

#include <cstdint>
#include <optional>

#include "ir/tensor.h"

namespace tenon::surgery {

// The indices of a GatherND or ScatterND, in which position s of `axis` addresses position s of the
// data's `data_axis`, and is otherwise like the `first`.
struct SampleIndices {
  int64_t axis;
  int64_t data_axis;
  Tensor first;
};

// Empty unless the indices treat all `samples` alike.
std::optional<SampleIndices> FirstSampleOfIndices(const Tensor& indices, int64_t samples);

}  // namespace tenon::surgery
