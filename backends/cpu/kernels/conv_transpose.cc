// With the channels last, a product gives what each input pixel sends through each tap. Each tap's
// share is then added to the result, shifted and spread out by the strides.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/simd/pointwise.h"
#include "eval/indexing.h"
#include "ops/nn/window.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// Per group, [inputs, outputs, taps] becomes the panels of [inputs, taps * outputs].
PackedOperand PackWeights(const KernelRequest& request, int64_t groups, int64_t inputs,
                          int64_t outputs, int64_t taps, ScratchPlan& scratch) {
  const int64_t columns = taps * outputs, size = PackedSize(inputs, columns);
  const LoopNest by_tap = Transposition({inputs, outputs, taps}, {0, 2, 1}, DType::kFloat32);
  const auto pack = [=](const std::byte* from, float* to) {
    std::vector<float> matrix(inputs * columns);
    for (int64_t group = 0; group < groups; ++group) {
      by_tap.Run(1, matrix.data(),
                 {reinterpret_cast<const float*>(from) + group * inputs * columns});
      PackPanels(matrix.data(), inputs, columns, columns, 1, to + group * size);
    }
  };
  return {request, 1, Format("transposed taps {}", groups), groups * size, pack, scratch};
}

// `shares` is [batch, pixels..., groups, taps, outputs].
std::vector<LoopNest> TapAdditions(const KernelRequest& request, const Window& window,
                                   const Ints& shares) {
  const Ints &x = request.inputs[0].shape, &y = request.outputs[0].shape;
  const size_t axes = window.kernel.size();
  Ints result = PhysicalShape(y, Layout::kChannelsLast);
  result.back() = shares[axes + 1];
  result.insert(result.end(), {1, shares.back()});

  std::vector<LoopNest> additions;
  Ints tap(axes);
  do {
    Ints box = shares;
    View to = {RowMajorStrides(result)}, from = {RowMajorStrides(shares)};
    box[axes + 2] = 1;
    from.offset = std::ssize(additions) * shares.back();
    for (size_t axis = 0; axis < axes; ++axis) {
      const int64_t stride = window.strides[axis];
      const int64_t shift = tap[axis] * window.dilations[axis] - window.pads_begin[axis].number();
      // The count of input pixels that land below `limit`.
      const auto below = [&](int64_t limit) {
        return std::clamp<int64_t>((limit - shift + stride - 1) / stride, 0, x[axis + 2]);
      };
      box[axis + 1] = below(y[axis + 2]) - below(0);
      from.offset += below(0) * from.strides[axis + 1];
      to.offset += (below(0) * stride + shift) * to.strides[axis + 1];
      to.strides[axis + 1] *= stride;
    }
    additions.emplace_back(box, std::vector{to, to, from}, PlaneOp{FloatRoutine("Add")});
  } while (NextIndex(tap, window.kernel));
  return additions;
}

Kernel MakeConvTranspose(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &w = request.inputs[1], &y = request.outputs[0];
  const Window window = ConvTransposeWindow(request.node, ToDims(x.shape), ToDims(w.shape));
  const int64_t groups = request.node.Int("group"), channels = x.shape[1];
  const int64_t inputs = channels / groups, outputs = w.shape[1],
                taps = ElementCount(window.kernel);
  const int64_t columns = taps * outputs, pixels = x.size() / channels;

  ScratchPlan scratch;
  const PackedOperand weights = PackWeights(request, groups, inputs, outputs, taps, scratch);
  Ints shares_shape = PhysicalShape(x.shape, Layout::kChannelsLast);
  shares_shape.back() = groups;
  shares_shape.insert(shares_shape.end(), {taps, outputs});
  const ScratchPlan::Part shares = scratch.Floats(ElementCount(shares_shape));
  const std::vector<LoopNest> additions = TapAdditions(request, window, shares_shape);
  const LoopNest start = LoopNest::Copy({y.size() / y.shape[1], y.shape[1]}, {{y.shape[1], 1}},
                                        {{0, request.Has(2) ? 1 : 0}});

  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    const float* packed = weights.Get(buffers);
    for (int64_t group = 0; group < groups; ++group) {
      MultiplyInParallel(threads,
                         {.rows = pixels,
                          .columns = columns,
                          .depth = inputs,
                          .a = buffers.In(0) + group * inputs,
                          .a_step = channels,
                          .b = Panels::Packed(packed + group * PackedSize(inputs, columns), inputs),
                          .c = shares.In(buffers) + group * columns,
                          .c_step = groups * columns});
    }
    static constexpr float kZero = 0;
    start.Run(threads, buffers.Out(), {buffers.In(2) ? buffers.In(2) : &kZero});
    for (const LoopNest& addition : additions) {
      addition.Run(threads, buffers.Out(), {buffers.Out(), shares.In(buffers)});
    }
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace

void AddConvTransposeKernel(KernelTable& table) {
  table["ConvTranspose"] = {MakeConvTranspose, OnFloat32, NeedsChannelsLast};
}

}  // namespace tenon::cpu
