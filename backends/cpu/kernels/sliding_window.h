#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/simd/windows.h"
#include "ops/nn/window.h"

namespace tenon::cpu {

// Walks a window of up to three axes over an image whose channels are last, a row at a time.
class SlidingWindow {
 public:
  static constexpr int64_t kMaxAxes = 3;

  using Visit = llvm::function_ref<void(const WindowRow&, int64_t offset)>;

  // `image` is its logical shape. `counts_pads` says whether an average divides by the taps in the
  // padding too.
  SlidingWindow(int threads, const Ints& image, const Window& window, bool counts_pads,
                ScratchPlan& scratch);

  // Whether some position has all of its taps in the padding.
  bool has_empty_window() const { return has_empty_window_; }

  // Over operand 0. Calls `visit`, on any thread, with each row of the result and the offset of its
  // first element.
  void ForEachRow(const Buffers& buffers, Visit visit) const;
  // The same for some rows, in order and on this thread. `line_at` gives the image's line that
  // starts at an offset.
  void ForRows(const Buffers& buffers, int64_t first, int64_t end,
               llvm::function_ref<const float*(int64_t offset)> line_at, Visit visit) const;

 private:
  struct Axis {
    std::vector<TapSpan> spans = {{0, 0, 1, 1}};
    int64_t taps = 1;
    int64_t tap_step = 0;
  };

  int threads_;
  int64_t channels_;
  int64_t image_size_;
  int64_t rows_;
  std::array<Axis, kMaxAxes> axes_;
  bool has_empty_window_ = false;
  // Along the last axis.
  Sweep sweep_;
  // Each thread has this many lines in `lines_`.
  int64_t most_lines_ = 1;
  ScratchPlan::Part lines_;
};

}  // namespace tenon::cpu
