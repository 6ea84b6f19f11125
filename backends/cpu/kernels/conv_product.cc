#include "backends/cpu/kernels/conv_product.h"

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "eval/indexing.h"
#include "runtime/layout.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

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

// With one output to a group, [inputs, taps] becomes a contiguous column of [taps * inputs].
PackedOperand PackedColumns(const Convolution& conv, ScratchPlan& scratch) {
  const LoopNest by_tap =
      Transposition({conv.groups, conv.inputs, conv.taps}, {0, 2, 1}, DType::kFloat32);
  return {conv.request,
          Convolution::kWeights,
          "columns",
          conv.groups * conv.inputs * conv.taps,
          [by_tap](const std::byte* from, float* to) { by_tap.Run(1, to, {from}); },
          scratch};
}

}  // namespace

ConvProduct::ConvProduct(const Convolution& conv, int64_t elements, ScratchPlan& scratch)
    : threads_(conv.request.threads), groups_(conv.groups), elements_(elements) {
  Ints image = PhysicalShape(conv.x.shape, Layout::kChannelsLast);
  image.back() = groups_ * elements;
  const Ints strides = PlanPadding(conv.window, image, scratch);

  positions_ = PhysicalShape(conv.y.shape, Layout::kChannelsLast);
  positions_.pop_back();
  position_steps_.assign(strides.begin(), strides.end() - 1);
  Ints runs = conv.window.kernel, run_steps;
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    run_steps.push_back(strides[axis + 1] * conv.window.dilations[axis]);
    position_steps_[axis + 1] *= conv.window.strides[axis];
  }
  // Taps that follow one another in memory make one run.
  for (int64_t length = elements; !runs.empty(); runs.pop_back()) {
    if (runs.back() > 1 && run_steps[runs.size() - 1] != length) break;
    length *= runs.back();
  }
  run_offsets_ = Offsets(runs, run_steps);
  sizes_ = {.rows = ElementCount(positions_),
            .columns = conv.outputs,
            .depth = conv.taps * elements,
            .c_step = conv.y.shape[1],
            .activation = conv.activation,
            .run_count = ElementCount(runs)};
}

Ints ConvProduct::PlanPadding(const Window& window, const Ints& image, ScratchPlan& scratch) {
  const Ints before = Numbers(window.pads_begin), after = Numbers(window.pads_end);
  Ints shape = image;
  for (size_t axis = 0; axis < before.size(); ++axis) shape[axis + 1] += before[axis] + after[axis];
  if (shape == image) return RowMajorStrides(image);
  padded_ = scratch.Floats(ElementCount(shape));

  View inside = {RowMajorStrides(shape)};
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t stride = inside.strides[axis + 1], end = before[axis] + image[axis + 1];
    inside.offset += before[axis] * stride;
    Ints border = shape;
    for (const auto& [start, size] : {std::pair(int64_t{0}, before[axis]), {end, after[axis]}}) {
      border[axis + 1] = size;
      borders_.push_back(LoopNest::Copy(border, {inside.strides, sizeof(float), start * stride},
                                        {Ints(shape.size())}));
    }
  }
  middle_ = LoopNest::Copy(image, inside, {RowMajorStrides(image)});
  return inside.strides;
}

const float* ConvProduct::Padded(const Buffers& buffers, const float* image) const {
  if (!middle_) return image;
  static constexpr float kZero = 0;
  for (const LoopNest& border : borders_) border.Run(threads_, padded_.In(buffers), {&kZero});
  middle_->Run(threads_, padded_.In(buffers), {image});
  return padded_.In(buffers);
}

MatrixProduct ConvProduct::OfGroup(MatrixProduct first, int64_t group) const {
  const int64_t channel = group * first.columns;
  first.a += group * elements_;
  first.b.data +=
      group * (first.b.is_packed ? PackedSize(first.depth, first.columns) : first.depth);
  first.c += channel;
  for (const float** operand : {&first.bias, &first.scales, &first.addend}) {
    if (*operand) *operand += channel;
  }
  return first;
}

void ConvProduct::Run(const Buffers& buffers, const MatrixProduct& operands) const {
  MatrixProduct p = sizes_;
  p.a = Padded(buffers, operands.a);
  p.b = operands.b;
  p.c = operands.c;
  p.bias = operands.bias;
  p.addend = operands.addend;
  p.scales = operands.scales;
  p.arithmetic = operands.arithmetic;
  p.row_starts = {positions_, position_steps_};
  p.run_offsets = run_offsets_.data();
  if (groups_ == 1) return MultiplyInParallel(threads_, p);

  // Groups share cache lines, so all of them take one block of pixels before any takes the next.
  constexpr int64_t kMostRows = 96;
  const int64_t blocks = (p.rows + kMostRows - 1) / kMostRows;
  ParallelInPieces(threads_, blocks * groups_, p.rows / blocks * p.depth * p.columns / 8 + 1, 1,
                   [&](int64_t first, int64_t end) {
                     for (int64_t item = first; item < end; ++item) {
                       const int64_t block = item / groups_;
                       Multiply(OfGroup(p, item % groups_)
                                    .Rows(p.rows * block / blocks, p.rows * (block + 1) / blocks));
                     }
                   });
}

PackedOperand PackedFilters(const KernelRequest& request, size_t input, int64_t groups,
                            ScratchPlan& scratch) {
  const TensorSpec& w = request.inputs[input];
  const int64_t inputs = w.shape[1], outputs = w.shape[0] / groups, depth = w.size() / w.shape[0];
  const int64_t taps = depth / inputs, width = PanelWidth(), panels = (outputs + width - 1) / width;
  const auto pack = [=, threads = request.threads](const std::byte* from, float* to) {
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
  return {request, input,  Format("taps {}", groups), groups * PackedSize(depth, outputs),
          pack,    scratch};
}

Kernel ProductConv(const Convolution& conv) {
  ScratchPlan scratch;
  const ConvProduct product(conv, conv.inputs, scratch);
  const bool columns = conv.outputs == 1;
  const PackedOperand weights =
      columns ? PackedColumns(conv, scratch)
              : PackedFilters(conv.request, Convolution::kWeights, conv.groups, scratch);
  const auto run = [=](const Buffers& buffers) {
    const float* packed = weights.Get(buffers);
    product.Run(buffers, {.a = buffers.In(0),
                          .b = columns ? Panels::InPlace(packed, 1)
                                       : Panels::Packed(packed, product.depth()),
                          .c = buffers.Out(),
                          .bias = buffers.In(Convolution::kBias),
                          .addend = buffers.In(Convolution::kResidual)});
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace tenon::cpu
