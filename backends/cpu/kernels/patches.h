// The rows of a convolution's left factor, one per pixel of the result. A row is never built: a
// product reads it from the image, as runs of contiguous taps. Only padding needs a copy.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/simd/gemm.h"
#include "ops/nn/window.h"

namespace tenon::cpu {

// Sizes and offsets are in elements.
class Patches {
 public:
  // `image` is its shape in memory, with the channels last. A tap reads `elements` of a pixel, each
  // of `width` bytes. With a window of no axes, the image is a matrix and these are its rows.
  Patches(int threads, const Ints& image, const Window& window, int64_t elements, size_t width,
          ScratchPlan& scratch);

  int64_t count() const { return ElementCount(positions_); }
  Grid starts() const { return {positions_, position_steps_}; }
  // From a row's start. The runs are of equal length, and have the taps in row-major order.
  const Ints& run_offsets() const { return run_offsets_; }
  bool pads() const { return middle_.has_value(); }

  // What the offsets count from: `image`, or its copy inside a border of the element at `fill`.
  template <typename T>
  const T* Padded(const Buffers& buffers, const T* image, T fill) const {
    if (!pads()) return image;
    for (const LoopNest& border : borders_) border.Run(threads_, padded_.In(buffers), {&fill});
    middle_->Run(threads_, padded_.In(buffers), {image});
    return padded_.In<T>(buffers);
  }

 private:
  // Plans the image inside its border, and returns its strides.
  Ints PlanPadding(const Window& window, const Ints& image, size_t width, ScratchPlan& scratch);

  int threads_;
  Ints positions_;
  Ints position_steps_;
  Ints run_offsets_;
  ScratchPlan::Part padded_;
  std::vector<LoopNest> borders_;
  std::optional<LoopNest> middle_;
};

}  // namespace tenon::cpu
