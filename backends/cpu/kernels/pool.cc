// Windowed pools, with the channels in the vector lanes.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/image_layout.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/rows.h"
#include "ops/nn/window.h"
#include "runtime/layout.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxAxes = 3;

// One spatial axis. Offsets are in floats.
struct PoolAxis {
  std::vector<PoolRow::Span> spans = {{0, 1, 1}};
  int64_t tap_step = 0;
  int64_t most_taps = 1;
};

// How many of the taps at start, start + dilation, ... lie below `limit`.
int64_t TapsBelow(int64_t limit, int64_t start, int64_t dilation, int64_t taps) {
  return std::clamp<int64_t>((limit - start + dilation - 1) / dilation, 0, taps);
}

PoolAxis AxisOf(const Window& window, size_t axis, int64_t size, int64_t step, bool counts_pads) {
  const int64_t dilation = window.dilations[axis], taps = window.kernel[axis];
  PoolAxis result = {{}, dilation * step};
  for (int64_t position = 0; position < window.output[axis].number(); ++position) {
    const int64_t start = position * window.strides[axis] - window.pads_begin[axis].number();
    const int64_t skipped = TapsBelow(0, start, dilation, taps);
    const int64_t inside = TapsBelow(size, start, dilation, taps) - skipped;
    if (inside <= 0) throw Unimplemented("a window lies wholly in the padding");
    const int64_t counted =
        counts_pads ? TapsBelow(size + window.pads_end[axis].number(), start, dilation, taps)
                    : inside;
    result.spans.push_back(
        {(start + skipped * dilation) * step, inside, 1 / static_cast<float>(counted)});
    result.most_taps = std::max(result.most_taps, inside);
  }
  return result;
}

Verdict SupportsPool(const Node& node) {
  if (node.outputs().size() > 1) return Verdict::No("it gives indices");
  if (std::ssize(node.Attr("kernel_shape").AsInts()) > kMaxAxes) {
    return Verdict::No("it has more than three spatial axes");
  }
  return OnFloat32(node);
}

Convention PoolConvention(const Node& node, Layout wish) {
  const Type& x = node.input(0)->type();
  return KeepsLayout(node, wish != Layout::kPlain && CanHold(wish, x) ? wish : ImageLayout(x));
}

Kernel MakePool(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const Window window = PoolWindow(request.node, ToDims(x.shape));
  const int64_t channels = x.layout == Layout::kChannelsLast ? x.shape[1] : BlockSize(x.layout);
  const bool counts_pads = request.node.IntOr("count_include_pad", 0) != 0;
  std::vector<PoolAxis> axes(kMaxAxes);
  int64_t image_size = channels;
  for (size_t axis = window.kernel.size(), slot = kMaxAxes; axis-- > 0;) {
    axes[--slot] = AxisOf(window, axis, x.shape[axis + 2], image_size, counts_pads);
    image_size *= x.shape[axis + 2];
  }
  const Reduction reduction = request.node.Is("MaxPool") ? Reduction::kMax : Reduction::kSum;
  const int64_t row_size = std::ssize(axes[2].spans) * channels;
  const int64_t rows = request.outputs[0].size() / row_size;
  const int64_t most_lines = axes[0].most_taps * axes[1].most_taps;

  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    const PoolAxis &depth = axes[0], &height = axes[1], &width = axes[2];
    ParallelFor(threads, rows, row_size * most_lines, [&](int64_t first, int64_t end) {
      const float** lines = buffers.Scratch<const float*>() + PartNumber() * (most_lines + 8);
      for (int64_t row = first; row < end; ++row) {
        const int64_t plane = row / std::ssize(height.spans);
        const PoolRow::Span& down = height.spans[row % std::ssize(height.spans)];
        const PoolRow::Span& deep = depth.spans[plane % std::ssize(depth.spans)];
        const float* corner = buffers.In(0) + plane / std::ssize(depth.spans) * image_size +
                              deep.offset + down.offset;
        for (int64_t d = 0; d < deep.taps; ++d) {
          for (int64_t h = 0; h < down.taps; ++h) {
            lines[d * down.taps + h] = corner + d * depth.tap_step + h * height.tap_step;
          }
        }
        Rows().pool(
            {reduction, channels, width.tap_step, width.spans.data(), std::ssize(width.spans),
             lines, deep.taps * down.taps, deep.scale * down.scale},
            buffers.Out() + row * row_size);
      }
    });
  };
  // Each thread's list is a cache line away from the next.
  return Kernel::Running(run, request.threads * (most_lines + 8) * sizeof(float*));
}

}  // namespace

void AddPoolKernels(KernelTable& table) {
  table["MaxPool"] = table["AveragePool"] = {MakePool, SupportsPool, PoolConvention};
}

}  // namespace tenon::cpu
