// How large the numbers of a float32 tensor are.
#pragma once

#include "ir/tensor.h"

namespace tenon {

// The largest finite magnitude; 0 if there is none.
float LargestMagnitude(const Tensor& tensor);

// The smallest finite magnitude above `floor`; infinity if there is none.
float SmallestMagnitudeAbove(const Tensor& tensor, float floor);

}  // namespace tenon
