#include "backends/cpu/kernels/sliding_window.h"

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"

namespace tenon::cpu {

SlidingWindow::SlidingWindow(int threads, const Ints& image, const Window& window, bool counts_pads,
                             ScratchPlan& scratch)
    : threads_(threads), channels_(image[1]), image_size_(channels_) {
  for (size_t index = window.kernel.size(), slot = kMaxAxes; index-- > 0;) {
    const int64_t size = image[index + 2], dilation = window.dilations[index];
    Axis& axis = axes_[--slot] = {{}, window.kernel[index], dilation * image_size_};
    for (int64_t position = 0; position < window.output[index].number(); ++position) {
      const int64_t start = position * window.strides[index] - window.pads_begin[index].number();
      const auto taps_below = [&](int64_t limit) {
        return std::clamp<int64_t>((limit - start + dilation - 1) / dilation, 0, axis.taps);
      };
      const int64_t skipped = taps_below(0), inside = taps_below(size) - skipped;
      const int64_t counted =
          counts_pads ? taps_below(size + window.pads_end[index].number()) : inside;
      axis.spans.push_back({(start + skipped * dilation) * image_size_, skipped, inside,
                            static_cast<float>(counted)});
      has_empty_window_ |= inside == 0;
    }
    if (slot + 1 < kMaxAxes) most_lines_ *= std::min(axis.taps, size);
    image_size_ *= size;
  }
  rows_ = image[0] * std::ssize(axes_[0].spans) * std::ssize(axes_[1].spans);
  if (!window.kernel.empty() && window.dilations.back() == 1) {
    sweep_ = {window.kernel.back(), window.strides.back(), window.pads_begin.back().number(),
              image.back()};
  }
  // Keeps each thread's lines a cache line away from the next's.
  most_lines_ += 4;
  lines_ = scratch.Bytes(threads_ * most_lines_ * sizeof(WindowLine));
}

void SlidingWindow::ForEachRow(const Buffers& buffers, Visit visit) const {
  const int64_t cost = std::ssize(axes_.back().spans) * channels_ * 2;
  const auto line_at = [image = buffers.In(0)](int64_t offset) { return image + offset; };
  ParallelInPieces(threads_, rows_, cost, /*unit=*/4, [&](int64_t first, int64_t end) {
    ForRows(buffers, first, end, line_at, visit);
  });
}

void SlidingWindow::ForRows(const Buffers& buffers, int64_t first, int64_t end,
                            llvm::function_ref<const float*(int64_t)> line_at, Visit visit) const {
  const auto& [depth, height, width] = axes_;
  WindowLine* lines = lines_.In<WindowLine>(buffers) + PartNumber() * most_lines_;
  const int64_t rows = std::ssize(height.spans), planes = std::ssize(depth.spans);
  int64_t image = first / rows / planes, plane = first / rows % planes, y = first % rows;
  for (int64_t row = first; row < end; ++row, ++y) {
    if (y == rows) y = 0, ++plane;
    if (plane == planes) plane = 0, ++image;
    const TapSpan &down = height.spans[y], &deep = depth.spans[plane];
    const int64_t corner = image * image_size_ + deep.offset + down.offset;
    size_t count = 0;
    for (int64_t d = 0; d < deep.taps; ++d) {
      for (int64_t h = 0; h < down.taps; ++h) {
        lines[count++] = {line_at(corner + d * depth.tap_step + h * height.tap_step),
                          ((deep.first_tap + d) * height.taps + down.first_tap + h) * width.taps};
      }
    }
    visit({channels_,
           width.tap_step,
           width.spans,
           {lines, count},
           deep.counted * down.counted,
           sweep_},
          row * std::ssize(width.spans) * channels_);
  }
}

}  // namespace tenon::cpu
