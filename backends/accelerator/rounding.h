// Float tensors as a chip with a narrower float type holds them.
#pragma once

#include <optional>

#include "ir/tensor.h"

namespace tenon::accelerator {

// Of a float type: below this it loses digits.
double SmallestNormal(DType dtype);
// Of a float type: up to this it holds every whole number.
inline double LargestWhole(DType dtype) { return 2 / Epsilon(dtype); }

// A finite element that becomes infinite in `chip`, if there is one. kUnknown stands for no limit.
std::optional<double> FindOverflow(const Tensor& tensor, DType chip);

// Whether no element is infinite or NaN.
bool IsFinite(const Tensor& tensor);
bool HasNan(const Tensor& tensor);

// Of a float tensor: float32 elements, each the nearest number of type `chip`.
Tensor RoundedTo(DType chip, const Tensor& tensor);

// `held`, with the elements of `exact` that are further from it than a few roundings to the digits
// of `chip` explain, or are whole numbers that `chip` skips. The two have one float type and shape.
Tensor BeyondRounding(DType chip, const Tensor& held, const Tensor& exact);

}  // namespace tenon::accelerator
