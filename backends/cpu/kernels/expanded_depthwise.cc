// tenon.ExpandedDepthwise. The wide images between its layers go by in parts, which stay in the
// cache of the thread that makes them.
//
// Threads share most images by rows. Each expands only the rows that its window covers, into a
// ring, and projects a band of rows at a time. They share a small, deep image by strips of
// channels, so that no row is expanded twice, and project it afterwards.

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/conv_product.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/sliding_window.h"

namespace tenon::cpu {
namespace {

using llvm::divideCeilSigned;

constexpr size_t kExpandWeights = 1, kExpandBias = 2, kWeights = 3, kBias = 4;
constexpr size_t kProjectWeights = 5, kProjectBias = 6, kResidual = 7;
// A strip is a whole number of cache lines wide.
constexpr int64_t kLineFloats = 16;
constexpr int64_t kMostStripChannels = 64;
// A strip of them stays in the second-level cache, and so does a band.
constexpr int64_t kMostSmallPixels = 1024, kBandFloats = 32 << 10;

const float* From(const float* data, int64_t offset) { return data ? data + offset : nullptr; }

class ExpandedDepthwise {
 public:
  explicit ExpandedDepthwise(const KernelRequest& request)
      : threads_(request.threads),
        x_(request.inputs[0].shape),
        y_(request.outputs[0].shape),
        channels_(request.inputs[kWeights].shape[0]),
        ring_rows_(request.inputs[kWeights].shape[2]),
        activation_(EpilogueOf(request.node)),
        last_activation_(request.node.Int("activates_projection") != 0 ? activation_ : Epilogue{}),
        by_strips_(x_[2] * x_[3] <= kMostSmallPixels && channels_ > kMostStripChannels),
        strips_(by_strips_ ? CountStrips() : 1),
        line_channels_(by_strips_ && request.Has(kExpandWeights)
                           ? divideCeilSigned(channels_, strips_ * kLineFloats) * kLineFloats
                           : channels_),
        window_(threads_, {x_[0], line_channels_, x_[2], x_[3]},
                ConvWindow(request.node, ToDims({x_[0], channels_, x_[2], x_[3]}),
                           ToDims(request.inputs[kWeights].shape)),
                /*counts_pads=*/false, scratch_),
        taps_(PackedTaps(request, kWeights, scratch_)) {
    if (request.Has(kExpandWeights)) expand_ = PackedFilters(request, kExpandWeights, 1, scratch_);
    if (request.Has(kProjectWeights))
      project_ = PackedFilters(request, kProjectWeights, 1, scratch_);
    if (project_ && by_strips_) filtered_ = scratch_.Floats(x_[0] * y_[2] * y_[3] * channels_);
    band_ = std::max<int64_t>(kBandFloats / (y_[3] * channels_), 1);
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const Operands o = {buffers, expand_ ? expand_->Get(buffers) : nullptr, taps_.Get(buffers),
                        project_ ? project_->Get(buffers) : nullptr};
    // Of one channel of an image.
    const int64_t cost = (expand_ ? x_[2] * x_[3] * x_[1] / 8 : 0) + 2 * y_[2] * y_[3];
    const int64_t rows = y_[0] * y_[2];
    if (!by_strips_) {
      std::vector<Progress> progress(threads_);
      return ParallelInPieces(
          threads_, rows, cost * channels_ / y_[2], /*unit=*/2,
          [&](int64_t first, int64_t end) { RunRows(o, first, end, progress[PartNumber()]); });
    }
    float* filtered = project_ ? filtered_.In(buffers) : buffers.Out();
    ParallelInPieces(threads_, x_[0] * strips_, cost * channels_ / strips_, /*unit=*/1,
                     [&](int64_t first, int64_t end) {
                       for (int64_t item = first; item < end; ++item)
                         RunImage(o, item / strips_, StripAt(item % strips_), filtered);
                     });
    if (project_) MultiplyInParallel(threads_, Projection(o, filtered, 0, rows));
  }

 private:
  struct Operands {
    const Buffers& buffers;
    const float* expand;
    const float* taps;
    const float* project;
  };
  struct Strip {
    int64_t first;
    int64_t channels;
  };
  // A thread's ring serves the next of its pieces too, if that goes on where the last one ended.
  struct alignas(64) Progress {
    int64_t filtered = 0;
    int64_t expanded = 0;
  };

  int64_t CountStrips() const {
    const int64_t strips = divideCeilSigned(channels_, kMostStripChannels);
    if (x_[0] % threads_ == 0) return strips;
    return std::min(divideCeilSigned(strips, threads_) * threads_,
                    divideCeilSigned(channels_, kLineFloats));
  }

  Strip StripAt(int64_t index) const {
    const int64_t lines = divideCeilSigned(channels_, kLineFloats);
    const int64_t first = lines * index / strips_ * kLineFloats;
    return {first, std::min(lines * (index + 1) / strips_ * kLineFloats, channels_) - first};
  }

  // Rows are numbered across the batch.
  void Expand(const Operands& o, Strip strip, int64_t row, int64_t rows, float* to) const {
    Multiply({.rows = rows * x_[3],
              .columns = strip.channels,
              .depth = x_[1],
              .a = o.buffers.In(0) + row * x_[3] * x_[1],
              .a_step = x_[1],
              .b = Panels::Packed(o.expand + strip.first * x_[1], x_[1]),
              .c = to,
              .c_step = line_channels_,
              .bias = From(o.buffers.In(kExpandBias), strip.first),
              .activation = activation_});
  }

  // `to` is row `first`, with all its channels.
  void Filter(const Operands& o, Strip strip, int64_t first, int64_t end,
              llvm::function_ref<const float*(int64_t)> line_at, float* to) const {
    const DepthwiseFilter filter = {o.taps + strip.first, strip.channels, channels_};
    const SumEnds ends = {From(o.buffers.In(kBias), strip.first), nullptr, activation_};
    const auto depthwise = Windows().depthwise;
    window_.ForRows(o.buffers, first, end, line_at, [&](const WindowRow& row, int64_t /*offset*/) {
      depthwise(row, filter, ends, to + strip.first);
      to += y_[3] * channels_;
    });
  }

  MatrixProduct Projection(const Operands& o, const float* from, int64_t first, int64_t end) const {
    const int64_t offset = first * y_[3] * y_[1];
    return {.rows = (end - first) * y_[3],
            .columns = y_[1],
            .depth = channels_,
            .a = from,
            .a_step = channels_,
            .b = Panels::Packed(o.project, channels_),
            .c = o.buffers.Out() + offset,
            .c_step = y_[1],
            .bias = o.buffers.In(kProjectBias),
            .addend = From(o.buffers.In(kResidual), offset),
            .activation = last_activation_};
  }

  void RunImage(const Operands& o, int64_t image, Strip strip, float* filtered) const {
    const int64_t size = x_[2] * x_[3] * line_channels_, row = image * y_[2];
    float* expanded = expand_ ? ThreadsOwnFloats(size) : nullptr;
    if (expand_) Expand(o, strip, image * x_[2], x_[2], expanded);
    const float* pixels = expand_ ? expanded : o.buffers.In(0) + image * size + strip.first;
    Filter(
        o, strip, row, row + y_[2],
        [=](int64_t offset) { return pixels + (offset - image * size); },
        filtered + row * y_[3] * channels_);
  }

  void RunRows(const Operands& o, int64_t first, int64_t end, Progress& done) const {
    const int64_t line_size = x_[3] * channels_, row_size = y_[3] * channels_;
    const int64_t ring_size = expand_ ? ring_rows_ * line_size : 0;
    float* ring = ThreadsOwnFloats(ring_size + (project_ ? band_ * row_size : 0));
    const Strip all = {0, channels_};
    if (std::exchange(done.filtered, end) != first) done.expanded = 0;
    // A window only ever moves down: any row that it covers is in the ring, or still to come.
    const auto line_at = [&](int64_t offset) -> const float* {
      if (!expand_) return o.buffers.In(0) + offset;
      const int64_t row = offset / line_size;
      float* line = ring + row % ring_rows_ * line_size;
      if (row >= done.expanded) {
        Expand(o, all, row, 1, line);
        done.expanded = row + 1;
      }
      return line;
    };
    if (!project_) return Filter(o, all, first, end, line_at, o.buffers.Out() + first * row_size);
    for (; first < end; first += band_) {
      const int64_t band_end = std::min(first + band_, end);
      Filter(o, all, first, band_end, line_at, ring + ring_size);
      Multiply(Projection(o, ring + ring_size, first, band_end));
    }
  }

  int threads_;
  // Logical shapes.
  Ints x_;
  Ints y_;
  // Of the wide images.
  int64_t channels_;
  int64_t ring_rows_;
  Epilogue activation_;
  Epilogue last_activation_;
  bool by_strips_;
  int64_t strips_;
  // From pixel to pixel of what the window reads.
  int64_t line_channels_;
  int64_t band_;
  ScratchPlan scratch_;
  SlidingWindow window_;
  PackedOperand taps_;
  std::optional<PackedOperand> expand_;
  std::optional<PackedOperand> project_;
  ScratchPlan::Part filtered_;
};

Verdict SupportsExpandedDepthwise(const Node& node) {
  if (node.IntsOr("dilations", {1, 1}) != Ints{1, 1}) return Verdict::No("it is dilated");
  return OnFloat32(node);
}

Convention ExpandedDepthwiseConvention(const Node& node, Layout hint) {
  Convention convention = NeedsChannelsLast(node, hint);
  convention.input_layouts.resize(kResidual, Layout::kPlain);
  convention.input_layouts.push_back(Layout::kChannelsLast);
  return convention;
}

Kernel MakeExpandedDepthwise(const KernelRequest& request) {
  const ExpandedDepthwise kernel(request);
  return Kernel::Running(kernel, kernel.scratch_bytes());
}

}  // namespace

void AddExpandedDepthwiseKernel(KernelTable& table) {
  table["tenon.ExpandedDepthwise"] = {MakeExpandedDepthwise, SupportsExpandedDepthwise,
                                      ExpandedDepthwiseConvention};
}

}  // namespace tenon::cpu
