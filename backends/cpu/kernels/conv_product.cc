#include "backends/cpu/kernels/conv_product.h"

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

Ints ImageOf(const Convolution& conv, int64_t elements) {
  Ints image = PhysicalShape(conv.x.shape, Layout::kChannelsLast);
  image.back() = conv.groups * elements;
  return image;
}

// With one output to a group, [inputs, taps] becomes a contiguous column of [taps * inputs].
PackedOperand PackedColumns(const Convolution& conv, ScratchPlan& scratch) {
  return PackedTransposed(conv.request, Convolution::kWeights, "columns",
                          {conv.groups, conv.inputs, conv.taps}, {0, 2, 1}, scratch);
}

}  // namespace

ConvProduct::ConvProduct(const Convolution& conv, int64_t elements, ScratchPlan& scratch)
    : threads_(conv.request.threads),
      groups_(conv.groups),
      elements_(elements),
      patches_(threads_, ImageOf(conv, elements), conv.window, elements, sizeof(float), scratch),
      sizes_{.rows = patches_.count(),
             .columns = conv.outputs,
             .depth = conv.taps * elements,
             .c_step = conv.y.shape[1],
             .activation = conv.activation,
             .run_count = std::ssize(patches_.run_offsets())} {}

MatrixProduct ConvProduct::OfGroup(MatrixProduct first, int64_t group) const {
  const int64_t channel = group * first.columns;
  first.a += group * elements_;
  first.b.data +=
      group * (first.b.is_packed ? PackedSize(first.depth, first.columns) : first.depth);
  first.c += channel;
  for (const float** operand : {&first.bias, &first.addend}) {
    if (*operand) *operand += channel;
  }
  return first;
}

void ConvProduct::Run(const Buffers& buffers, const MatrixProduct& operands) const {
  MatrixProduct p = sizes_;
  p.a = patches_.Padded(buffers, operands.a, 0.f);
  p.b = operands.b;
  p.c = operands.c;
  p.bias = operands.bias;
  p.addend = operands.addend;
  p.arithmetic = operands.arithmetic;
  p.row_starts = patches_.starts();
  p.run_offsets = patches_.run_offsets().data();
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
