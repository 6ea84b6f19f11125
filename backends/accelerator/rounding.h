// Float tensors as a chip with a narrower float type holds them.
#pragma once

#include <optional>

#include "ir/tensor.h"

namespace tenon::accelerator {

// A finite element that becomes infinite in `chip`, if there is one. kUnknown stands for no limit.
std::optional<double> FindOverflow(const Tensor& tensor, DType chip);

// Whether no element is infinite or NaN.
bool IsFinite(const Tensor& tensor);

// Of a float tensor: float32 elements, each the nearest number of type `chip`.
Tensor RoundedTo(DType chip, const Tensor& tensor);

}  // namespace tenon::accelerator
