// Convolutions with one channel to a group: alone, and in tenon.ExpandedDepthwise.

#include <vector>

#include "backends/cpu/kernels/conv_product.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/sliding_window.h"

namespace tenon::cpu {
namespace {

// [channels, taps] becomes [taps, channels].
PackedOperand PackedTaps(const KernelRequest& request, size_t input, ScratchPlan& scratch) {
  const TensorSpec& w = request.inputs[input];
  return PackedTransposed(request, input, "depthwise", {w.shape[0], w.size() / w.shape[0]}, {1, 0},
                          scratch);
}

// The expanded image never exists. Each thread keeps only the rows of it that its window covers, in
// a ring that stays in cache.
class ExpandedDepthwise {
 public:
  static constexpr size_t kExpandWeights = 1, kExpandBias = 2, kWeights = 3, kBias = 4;

  explicit ExpandedDepthwise(const KernelRequest& request)
      : ExpandedDepthwise(request, Expanded(request),
                          ConvWindow(request.node, ToDims(Expanded(request)),
                                     ToDims(request.inputs[kWeights].shape))) {}

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const float *expand = expand_.Get(buffers), *taps = taps_.Get(buffers);
    // Each piece expands again the rows that it shares with the one before.
    const int64_t least_rows = 4 * ring_rows_;
    ParallelInPieces(
        threads_, y_[0] * y_[2], row_size_ * x_[1] / 8 + 1, least_rows,
        [&](int64_t first, int64_t end) { RunRows(buffers, expand, taps, first, end); });
  }

 private:
  ExpandedDepthwise(const KernelRequest& request, const Ints& expanded, const Window& window)
      : threads_(request.threads),
        x_(request.inputs[0].shape),
        y_(request.outputs[0].shape),
        row_size_(x_[3] * y_[1]),
        ring_rows_(window.kernel[0]),
        activation_(EpilogueOf(request.node)),
        window_(threads_, expanded, window, /*counts_pads=*/false, scratch_),
        expand_(PackedFilters(request, kExpandWeights, 1, scratch_)),
        taps_(PackedTaps(request, kWeights, scratch_)) {
    for (int part = 0; part < threads_; ++part)
      rings_.push_back(scratch_.Floats(ring_rows_ * row_size_));
  }

  static Ints Expanded(const KernelRequest& request) {
    Ints shape = request.inputs[0].shape;
    shape[1] = request.outputs[0].shape[1];
    return shape;
  }

  void RunRows(const Buffers& buffers, const float* expand, const float* taps, int64_t first,
               int64_t end) const {
    float* ring = rings_[PartNumber()].In(buffers);
    // Rows are numbered across the batch, and a window only ever moves down: any below this one
    // that it covers is in the ring.
    int64_t next = 0;
    const auto line_at = [&](int64_t offset) {
      const int64_t row = offset / row_size_;
      if (row >= next) {
        next = row + 1;
        Multiply({.rows = x_[3],
                  .columns = y_[1],
                  .depth = x_[1],
                  .a = buffers.In(0) + row * x_[3] * x_[1],
                  .a_step = x_[1],
                  .b = Panels::Packed(expand, x_[1]),
                  .c = ring + row % ring_rows_ * row_size_,
                  .c_step = y_[1],
                  .bias = buffers.In(kExpandBias),
                  .activation = activation_});
      }
      return ring + row % ring_rows_ * row_size_;
    };
    window_.ForRows(buffers, first, end, line_at, [&](const WindowRow& row, int64_t offset) {
      Windows().depthwise(row, taps, {buffers.In(kBias), nullptr, activation_},
                          buffers.Out() + offset);
    });
  }

  int threads_;
  // Logical shapes.
  Ints x_;
  Ints y_;
  // Of the expanded image, in floats.
  int64_t row_size_;
  int64_t ring_rows_;
  Epilogue activation_;
  ScratchPlan scratch_;
  SlidingWindow window_;
  PackedOperand expand_;
  PackedOperand taps_;
  std::vector<ScratchPlan::Part> rings_;
};

Verdict SupportsExpandedDepthwise(const Node& node) {
  if (node.IntsOr("dilations", {1, 1}) != Ints{1, 1}) return Verdict::No("it is dilated");
  return OnFloat32(node);
}

Kernel MakeExpandedDepthwise(const KernelRequest& request) {
  const ExpandedDepthwise kernel(request);
  return Kernel::Running(kernel, kernel.scratch_bytes());
}

}  // namespace

Kernel DepthwiseConv(const Convolution& conv) {
  ScratchPlan scratch;
  const SlidingWindow window(conv.request.threads, conv.x.shape, conv.window, /*counts_pads=*/false,
                             scratch);
  const PackedOperand weights = PackedTaps(conv.request, Convolution::kWeights, scratch);
  const auto run = [window, weights, activation = conv.activation](const Buffers& buffers) {
    const float *packed = weights.Get(buffers), *residual = buffers.In(Convolution::kResidual);
    window.ForEachRow(buffers, [&](const WindowRow& row, int64_t offset) {
      Windows().depthwise(
          row, packed,
          {buffers.In(Convolution::kBias), residual ? residual + offset : nullptr, activation},
          buffers.Out() + offset);
    });
  };
  return Kernel::Running(run, scratch.byte_size());
}

void AddExpandedDepthwiseKernel(KernelTable& table) {
  table["tenon.ExpandedDepthwise"] = {MakeExpandedDepthwise, SupportsExpandedDepthwise,
                                      NeedsChannelsLast};
}

}  // namespace tenon::cpu
