// How a chip computes a convolution or a matrix product of quantised tensors.
#pragma once

#include <optional>
#include <span>

#include "eval/evaluator.h"
#include "ir/graph.h"

namespace tenon::accelerator {

// The float32 result of `node` on `operands`, from exact sums of the integers that its two factors
// are dequantised from. If a Q follows, perhaps behind a clamp, the result is already rounded to
// that Q's scale, as QLinearConv rounds it. Empty unless the node is such a product, with one
// constant scale for its first factor, and one for each output channel or all for its second.
std::optional<Tensor> IntegerProduct(const Node& node, std::span<const Tensor> operands,
                                     const Evaluator& evaluator);

}  // namespace tenon::accelerator
