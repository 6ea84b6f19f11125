#include "eval/tensor/moves.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// Throws unless `part` has the type and shape of `first`, but for the size of `free_axis`.
void CheckFits(const Tensor& first, const Tensor& part, int64_t free_axis) {
  bool fits = part.dtype() == first.dtype() && part.rank() == first.rank();
  for (int64_t axis = 0; fits && axis < part.rank(); ++axis) {
    fits = axis == free_axis || part.dim(axis) == first.dim(axis);
  }
  if (!fits) throw InvalidArgument("cannot join {} and {}", ToString(first, 0), ToString(part, 0));
}

// Lays `parts` side by side in each of the rows that the axes before `axis` count.
Tensor Interleave(const KernelContext& context, std::span<const Tensor> parts, const Ints& shape,
                  int64_t axis) {
  context.CheckSize(parts.front().dtype(), shape);
  Tensor result = Tensor::Allocate(parts.front().dtype(), shape);
  if (result.size() == 0) return result;
  const size_t width = ByteWidth(result.dtype());
  const int64_t rows = SizeBetween(shape, 0, axis);
  const Ints row_strides = {result.size() / rows, 1};
  std::byte* to = result.mutable_bytes();
  for (const Tensor& part : parts) {
    const int64_t run = part.size() / rows;
    if (run > 0) CopyStrided({rows, run}, width, part.bytes(), {run, 1}, to, row_strides);
    to += run * width;
  }
  return result;
}

}  // namespace

OperandView ViewOperands(const KernelContext& context) {
  std::vector<Operand> operands(context.input_count());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (context.Has(i)) operands[i].constant = &context.In(i);
  }
  return {context.node(), std::move(operands)};
}

Ints RequireNumbers(const Dims& dims) {
  std::optional<Ints> numbers = ToNumbers(dims);
  if (!numbers) throw InvalidArgument("a size or position among {} overflows", ToString(dims));
  return std::move(*numbers);
}

void FillWith(Tensor& tensor, const Tensor& value) {
  if (tensor.size() == 0) return;
  CopyStrided({tensor.size()}, ByteWidth(tensor.dtype()), value.bytes(), {0},
              tensor.mutable_bytes(), {1});
}

void CopyBox(const Ints& extent, const Tensor& from, const Ints& from_start, Tensor& to,
             const Ints& to_start) {
  if (ElementCount(extent) == 0) return;
  const size_t width = ByteWidth(from.dtype());
  const Ints from_strides = RowMajorStrides(from.shape());
  const Ints to_strides = RowMajorStrides(to.shape());
  CopyStrided(extent, width, from.bytes() + OffsetOf(from_start, from_strides) * width,
              from_strides, to.mutable_bytes() + OffsetOf(to_start, to_strides) * width,
              to_strides);
}

Tensor SliceAlong(const Tensor& tensor, int64_t axis, int64_t start, int64_t length) {
  if (length == tensor.dim(axis)) return tensor;
  Ints shape = tensor.shape();
  shape[axis] = length;
  const Ints origin(shape.size());
  Ints corner = origin;
  corner[axis] = start;
  Tensor result = Tensor::Allocate(tensor.dtype(), shape);
  CopyBox(shape, tensor, corner, result, origin);
  return result;
}

Tensor TakeAlong(const Tensor& tensor, int64_t axis, const Ints& positions) {
  Ints shape = tensor.shape();
  shape[axis] = static_cast<int64_t>(positions.size());
  Tensor result = Tensor::Allocate(tensor.dtype(), shape);
  if (result.size() == 0) return result;

  // Consecutive positions make one run. Both numbers are in bytes.
  struct Run {
    size_t offset;
    size_t length;
  };
  const size_t slice = SizeBetween(shape, axis + 1, tensor.rank()) * ByteWidth(tensor.dtype());
  std::vector<Run> runs;
  for (const int64_t position : positions) {
    if (!runs.empty() && runs.back().offset + runs.back().length == position * slice) {
      runs.back().length += slice;
    } else {
      runs.push_back({position * slice, slice});
    }
  }
  const size_t row = tensor.dim(axis) * slice;
  std::byte* to = result.mutable_bytes();
  for (size_t first = 0; first < tensor.byte_size(); first += row) {
    for (const Run& run : runs) {
      std::memcpy(to, tensor.bytes() + first + run.offset, run.length);
      to += run.length;
    }
  }
  return result;
}

Tensor ConcatAlong(const KernelContext& context, std::span<const Tensor> parts, int64_t axis) {
  // A part that has no length along the axis may have any other sizes.
  const auto is_long = [&](const Tensor& part) { return part.rank() > axis && part.dim(axis) > 0; };
  const auto first_long = std::ranges::find_if(parts, is_long);
  const Tensor& pattern = first_long == parts.end() ? parts.front() : *first_long;
  Dim length = 0;
  for (const Tensor& part : parts) {
    if (is_long(part) || part.rank() != pattern.rank()) CheckFits(pattern, part, axis);
    length = length + part.dim(axis);
  }
  if (parts.size() == 1) return parts.front();
  Dims shape = ToDims(pattern.shape());
  shape[axis] = length;
  return Interleave(context, parts, RequireNumbers(shape), axis);
}

Tensor StackAlong(const KernelContext& context, std::span<const Tensor> parts, int64_t axis) {
  for (const Tensor& part : parts) CheckFits(parts.front(), part, -1);
  Ints shape = parts.front().shape();
  shape.insert(shape.begin() + axis, static_cast<int64_t>(parts.size()));
  return Interleave(context, parts, shape, axis);
}

int64_t CheckedIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    throw OutOfRange("index {} is outside a size of {}", index, size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace tenon
