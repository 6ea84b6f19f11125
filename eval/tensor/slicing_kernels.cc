#include <algorithm>
#include <string>
#include <vector>

#include "eval/indexing.h"
#include "eval/tensor/families.h"
#include "eval/tensor/moves.h"
#include "ops/tensor/slicing.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void Slice(KernelContext& context) {
  const Tensor& input = context.In(0);
  const std::vector<AxisSlice> slices = ResolveSlice(ViewOperands(context)).value();
  if (std::all_of(slices.begin(), slices.end(), [](const AxisSlice& axis) { return axis.whole; })) {
    return context.Set(0, input);
  }
  Tensor& result = context.Allocate();
  if (result.size() == 0) return;
  Ints strides = RowMajorStrides(input.shape());
  int64_t first = 0;
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    first += strides[axis] * slices[axis].start.number();
    strides[axis] *= slices[axis].step.number();
  }
  const size_t width = ByteWidth(input.dtype());
  CopyStrided(result.shape(), width, input.bytes() + first * width, strides, result.mutable_bytes(),
              RowMajorStrides(result.shape()));
}

void Split(KernelContext& context) {
  const Tensor& input = context.In(0);
  const int64_t axis = NormalizeAxis(context.node().Int("axis"), input.rank());
  int64_t start = 0;
  for (size_t i = 0; i < context.output_count(); ++i) {
    const int64_t length = context.OutShape(i)[axis];
    context.Set(i, SliceAlong(input, axis, start, length));
    start += length;
  }
}

// Makes the result out of operand 0, moved by `shift` along each axis, on a ground of `value`.
void SetShifted(KernelContext& context, const Ints& shift, const Tensor& value) {
  const Tensor input = InWholeBytes(context.In(0));
  Tensor result = Tensor::Allocate(input.dtype(), context.OutShape());
  FillWith(result, InWholeBytes(value));
  Ints extent;
  Ints from;
  Ints to;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t offset = std::clamp(shift[axis], -input.dim(axis), result.dim(axis));
    from.push_back(std::max<int64_t>(-offset, 0));
    to.push_back(std::max<int64_t>(offset, 0));
    extent.push_back(std::min(input.dim(axis) - from.back(), result.dim(axis) - to.back()));
  }
  CopyBox(extent, input, from, result, to);
  context.Set(0, result.Cast(context.OutDType()));
}

// The position in [0, size) that `position`, which may lie outside, is a copy of.
int64_t BorderSource(const std::string& mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

// Pads `tensor` with its own elements, after cropping by the amounts that are negative.
Tensor WithBorder(Tensor tensor, const std::string& mode, const Ints& before, const Ints& after) {
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t size = tensor.dim(axis);
    const int64_t start = -std::clamp<int64_t>(before[axis], -size, 0);
    const int64_t kept = size - start + std::clamp<int64_t>(after[axis], -size, 0);
    if (kept <= 0)
      throw InvalidArgument("axis {} has no element to pad with in mode {}", axis, mode);
    tensor = SliceAlong(tensor, axis, start, kept);
  }
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (before[axis] <= 0 && after[axis] <= 0) continue;
    const int64_t size = tensor.dim(axis);
    const int64_t end = size + std::max<int64_t>(after[axis], 0);
    Ints sources;
    for (int64_t position = -std::max<int64_t>(before[axis], 0); position < end; ++position) {
      sources.push_back(BorderSource(mode, position, size));
    }
    tensor = TakeAlong(tensor, axis, sources);
  }
  return tensor;
}

void Pad(KernelContext& context) {
  const Tensor& input = context.In(0);
  const PadAmounts amounts = ResolvePad(ViewOperands(context)).value();
  const Ints before = RequireNumbers(amounts.before);
  const std::string& mode = context.node().String("mode");
  if (mode == "constant") {
    SetShifted(context, before, context.Has(2) ? context.In(2) : Tensor::Zeros(input.dtype(), {}));
  } else if (context.Allocate().size() > 0) {  // Allocating first refuses an impossible size.
    context.Set(0, WithBorder(InWholeBytes(input), mode, before, RequireNumbers(amounts.after))
                       .Cast(input.dtype()));
  }
}

// An odd element is cropped from, or added to, the end of its axis.
void CenterCropPad(KernelContext& context) {
  const Tensor& input = context.In(0);
  Ints shift = context.OutShape();
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    shift[axis] = (shift[axis] - input.dim(axis)) / 2;
  }
  SetShifted(context, shift, Tensor::Zeros(input.dtype(), {}));
}

}  // namespace

void AddSlicingKernels(KernelRegistry& kernels) {
  kernels.Add("Slice", Slice);
  kernels.Add("Split", Split);
  kernels.Add("Pad", Pad);
  kernels.Add("CenterCropPad", CenterCropPad);
}

}  // namespace tenon
