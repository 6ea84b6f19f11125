// The elements of a tensor of strings.
#pragma once

#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace tenon {

// `strings` has one entry for each element.
Tensor StringTensor(Ints shape, const std::vector<std::string_view>& strings);

// They point into the tensor.
std::vector<std::string_view> StringsOf(const Tensor& tensor);

}  // namespace tenon
