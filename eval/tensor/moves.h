// Ways of moving elements that the tensor, sequence and loop kernels share. They copy bytes in
// runs, whatever the element type, and trust their arguments unless they say otherwise.
#pragma once

#include <cstdint>
#include <span>

#include "eval/kernel.h"
#include "ops/tensor/operand_view.h"

namespace tenon {

// The operands of a kernel whose operands are all tensors.
OperandView ViewOperands(const KernelContext& context);
// Throws InvalidArgument for one that is not a number, which is what an overflow leaves.
Ints RequireNumbers(const Dims& dims);

// Sets every element of `tensor` to the one element of `value`.
void FillWith(Tensor& tensor, const Tensor& value);

// Copies a box of shape `extent` between tensors, from the corner `from_start` to `to_start`.
void CopyBox(const Ints& extent, const Tensor& from, const Ints& from_start, Tensor& to,
             const Ints& to_start);

// Positions [start, start + length) of `axis`.
Tensor SliceAlong(const Tensor& tensor, int64_t axis, int64_t start, int64_t length);

// The given positions of `axis`, in their order.
Tensor TakeAlong(const Tensor& tensor, int64_t axis, const Ints& positions);

// These two take one part or more, and throw InvalidArgument unless the parts fit together.
// StackAlong makes a new axis.
Tensor ConcatAlong(const KernelContext& context, std::span<const Tensor> parts, int64_t axis);
Tensor StackAlong(const KernelContext& context, std::span<const Tensor> parts, int64_t axis);

// `index` in [0, size), a negative one counting from the end. Throws OutOfRange.
int64_t CheckedIndex(int64_t index, int64_t size);

}  // namespace tenon
