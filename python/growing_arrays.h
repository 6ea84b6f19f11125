// A tensor that grows in place, as a NumPy array that is known again when it is fed back.
#pragma once

#include "python/arrays.h"

namespace tenon::python {

// For a GrowingTensor, with no copy. The array is read-only and strided if the tensor has room.
Array ToGrowingArray(const Tensor& tensor);

// The tensor that ToGrowingArray made this object of; undefined for any other object.
Tensor FromGrowingArray(nb::handle object);

}  // namespace tenon::python
