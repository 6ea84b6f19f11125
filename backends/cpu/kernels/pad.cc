// The operand is copied into the middle of the result. Then, axis by axis, the two borders are
// filled: from the constant, or from the part of the result that is already there.

#include <algorithm>
#include <string>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "ops/tensor/slicing.h"
#include "runtime/bound_operands.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// The first source, and the step between sources, of a border of `length` that starts at `start`
// and lies beside the `kept` elements from `inner` on.
std::pair<int64_t, int64_t> BorderSource(const std::string& mode, int64_t start, int64_t length,
                                         int64_t inner, int64_t kept) {
  const bool before = start < inner;
  if (mode == "edge") return {before ? inner : inner + kept - 1, 0};
  if (length > (mode == "wrap" ? kept : kept - 1)) {
    throw Unimplemented("the border is wider than the tensor");
  }
  if (mode == "wrap") return {before ? inner + kept - length : inner, 1};
  return {before ? inner + length : inner + kept - 2, -1};
}

Kernel MakePad(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &y = request.outputs[0];
  const Ints x_shape = PhysicalShape(x.shape, x.layout), y_shape = PhysicalShape(y.shape, y.layout);
  const Ints amounts = Numbers(ResolvePad(BoundOperands(request).view()).value().before);
  Ints shift(x_shape.size());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    shift[PhysicalAxis(axis, x.rank(), x.layout)] = amounts[axis];
  }

  // The box of the result that is filled so far.
  Ints box;
  View filled = DenseView(y_shape, y.dtype), source = DenseView(x_shape, x.dtype);
  for (size_t axis = 0; axis < shift.size(); ++axis) {
    if (shift[axis] <= -x_shape[axis] || shift[axis] >= y_shape[axis]) {
      throw Unimplemented("nothing of the operand is kept");
    }
    const int64_t cropped = std::max<int64_t>(-shift[axis], 0);
    shift[axis] += cropped;
    box.push_back(std::min(x_shape[axis] - cropped, y_shape[axis] - shift[axis]));
    source.offset += cropped * source.strides[axis];
    filled.offset += shift[axis] * filled.strides[axis];
  }
  const LoopNest middle = LoopNest::Copy(box, filled, source);

  const std::string& mode = request.node.String("mode");
  const bool from_constant = mode == "constant";
  std::vector<LoopNest> borders;
  for (size_t axis = box.size(); axis-- > 0;) {
    const int64_t inner = shift[axis], kept = box[axis], stride = filled.strides[axis];
    filled.offset -= inner * stride;
    for (const int64_t start : {int64_t{0}, inner + kept}) {
      box[axis] = start == 0 ? inner : y_shape[axis] - start;
      if (box[axis] == 0) continue;
      View to = filled, from = {Ints(box.size()), filled.width};
      to.offset += start * stride;
      if (!from_constant) {
        const auto [first, step] = BorderSource(mode, start, box[axis], inner, kept);
        from = filled;
        from.offset += first * stride;
        from.strides[axis] *= step;
      }
      borders.push_back(LoopNest::Copy(box, to, from));
    }
    box[axis] = y_shape[axis];
  }

  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    static constexpr uint64_t kZero = 0;
    const void* constant = buffers.In(2) ? buffers.In<void>(2) : &kZero;
    middle.Run(threads, buffers.Out(), {buffers.In(0)});
    for (const LoopNest& border : borders) {
      border.Run(threads, buffers.Out(), {from_constant ? constant : buffers.Out()});
    }
  });
}

}  // namespace

void AddPadKernel(KernelTable& table) {
  table["Pad"] = {MakePad, OnAnyType, KeepsLayoutGiven({1, 3})};
}

}  // namespace tenon::cpu
