// A convolution as a matrix product with a row per pixel of the result. The row is never built: the
// product reads it from the image, as runs of contiguous taps. Only padding needs a copy.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/conv.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "eval/indexing.h"
#include "runtime/layout.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

// The image inside a border of zeros.
class PaddedImage {
 public:
  PaddedImage(const Convolution& conv, ScratchPlan& scratch) : threads_(conv.request.threads) {
    const Ints image = PhysicalShape(conv.x.shape, Layout::kChannelsLast);
    const Ints before = Numbers(conv.window.pads_begin), after = Numbers(conv.window.pads_end);
    Ints shape = image;
    for (size_t axis = 0; axis < before.size(); ++axis)
      shape[axis + 1] += before[axis] + after[axis];
    strides_ = RowMajorStrides(shape);
    if (shape == image) return;
    padded_ = scratch.Floats(ElementCount(shape));

    View inside = {strides_};
    for (size_t axis = 0; axis < before.size(); ++axis) {
      const int64_t stride = strides_[axis + 1], end = before[axis] + image[axis + 1];
      inside.offset += before[axis] * stride;
      Ints border = shape;
      for (const auto& [start, size] : {std::pair(int64_t{0}, before[axis]), {end, after[axis]}}) {
        border[axis + 1] = size;
        borders_.push_back(LoopNest::Copy(border, {strides_, sizeof(float), start * stride},
                                          {Ints(shape.size())}));
      }
    }
    middle_ = LoopNest::Copy(image, inside, {RowMajorStrides(image)});
  }

  // Of [batch, spatial..., channels].
  const Ints& strides() const { return strides_; }

  const float* Get(const Buffers& buffers) const {
    if (!middle_) return buffers.In(0);
    static constexpr float kZero = 0;
    for (const LoopNest& border : borders_) border.Run(threads_, padded_.In(buffers), {&kZero});
    middle_->Run(threads_, padded_.In(buffers), {buffers.In(0)});
    return padded_.In(buffers);
  }

 private:
  int threads_;
  Ints strides_;
  ScratchPlan::Part padded_;
  std::vector<LoopNest> borders_;
  std::optional<LoopNest> middle_;
};

// The offset of every position of `shape`, in row-major order.
Ints Offsets(const Ints& shape, const Ints& strides) {
  Ints offsets = {0};
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * shape[axis]);
    for (size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + strides[axis];
  }
  return offsets;
}

// Per group, [outputs, inputs, taps] becomes the panels of [taps * inputs, outputs].
PackedOperand PackWeights(const Convolution& conv, ScratchPlan& scratch) {
  const int64_t inputs = conv.inputs, outputs = conv.outputs, taps = conv.taps,
                groups = conv.groups;
  const int64_t depth = taps * inputs, width = PanelWidth(), panels = (outputs + width - 1) / width;
  const auto pack = [=, threads = conv.request.threads](const std::byte* from, float* to) {
    ParallelFor(threads, groups * panels, depth * width, [&](int64_t first, int64_t end) {
      for (int64_t item = first; item < end; ++item) {
        const int64_t column = item % panels * width;
        const float* source =
            reinterpret_cast<const float*>(from) + (item / panels * outputs + column) * depth;
        for (int64_t tap = 0; tap < taps; ++tap) {
          PackPanels(source + tap, inputs, std::min(width, outputs - column), taps, depth,
                     to + (item * depth + tap * inputs) * width);
        }
      }
    });
  };
  return {conv.request,
          Convolution::kWeights,
          Format("taps {}", groups),
          groups * PackedSize(depth, outputs),
          pack,
          scratch};
}

}  // namespace

Kernel ProductConv(const Convolution& conv) {
  ScratchPlan scratch;
  const PaddedImage image(conv, scratch);
  const PackedOperand weights = PackWeights(conv, scratch);

  Ints positions = PhysicalShape(conv.y.shape, Layout::kChannelsLast), runs = conv.window.kernel;
  positions.pop_back();
  Ints position_steps = image.strides(), run_steps;
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    run_steps.push_back(image.strides()[axis + 1] * conv.window.dilations[axis]);
    position_steps[axis + 1] *= conv.window.strides[axis];
  }
  // Taps that follow one another in memory make one run.
  for (int64_t length = conv.inputs; !runs.empty(); runs.pop_back()) {
    if (runs.back() > 1 && run_steps[runs.size() - 1] != length) break;
    length *= runs.back();
  }
  const MatrixProduct sizes = {.rows = ElementCount(positions),
                               .columns = conv.outputs,
                               .depth = conv.taps * conv.inputs,
                               .c_step = conv.y.shape[1],
                               .activation = conv.activation,
                               .run_count = ElementCount(runs)};

  const auto run = [=, row_offsets = Offsets(positions, position_steps),
                    run_offsets = Offsets(runs, run_steps), groups = conv.groups,
                    inputs = conv.inputs, threads = conv.request.threads](const Buffers& buffers) {
    const float *x = image.Get(buffers), *packed = weights.Get(buffers);
    const float *bias = buffers.In(Convolution::kBias),
                *residual = buffers.In(Convolution::kResidual);
    MatrixProduct product = sizes;
    product.row_offsets = row_offsets.data();
    product.run_offsets = run_offsets.data();
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t channel = group * sizes.columns;
      product.a = x + group * inputs;
      product.b =
          Panels::Packed(packed + group * PackedSize(sizes.depth, sizes.columns), sizes.depth);
      product.c = buffers.Out() + channel;
      product.bias = bias ? bias + channel : nullptr;
      product.addend = residual ? residual + channel : nullptr;
      MultiplyInParallel(threads, product);
    }
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace tenon::cpu
