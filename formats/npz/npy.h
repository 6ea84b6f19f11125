// One array in NumPy's `.npy` format.
#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"

namespace tenon {

// Of either byte order, in C or Fortran order. Throws InvalidArgument.
Tensor DecodeNpy(std::string_view bytes);
Tensor ReadNpy(const std::string& path);

// NumPy lacks bfloat16 and the narrow types. They are written as float32, or as 8-bit integers.
std::string EncodeNpy(const Tensor& tensor);

}  // namespace tenon
