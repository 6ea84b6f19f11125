#pragma once

#include <cstdint>
#include <vector>

#include "ops/nn/window.h"

namespace tenon::nn {

// The integers from `first` up to, but not including, `last`.
struct TapRange {
  int64_t first;
  int64_t last;
};

// Along `axis`, the taps of the window at `position` that lie on pixels in [low, high).
TapRange TapsBetween(const Window& window, size_t axis, int64_t position, int64_t low,
                     int64_t high);

// Every meeting of a window's tap with a pixel, in one channel. Padding is skipped, not stored.
// Taps, positions and pixels go by their row-major offsets.
class Sweep {
 public:
  // The shapes are whole ones, of the tensors that hold the pixels and the window's positions.
  Sweep(const Window& window, const Ints& image_shape, const Ints& positions_shape);

  int64_t pixel_count() const { return pixel_count_; }
  int64_t position_count() const { return position_count_; }

  // Calls `visit(tap, position, pixel)`. Each position meets its taps in rising order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const Run& run : runs_) {
      for (int64_t i = 0; i < run.length; ++i) {
        visit(run.tap, run.position + i, run.pixel + i * step_);
      }
    }
  }

  // positions[position] += taps[tap] * image[pixel].
  void Gather(const double* image, const double* taps, double* positions) const;
  // image[pixel] += taps[tap] * positions[position].
  void Scatter(const double* positions, const double* taps, double* image) const;

 private:
  // One tap at consecutive positions, whose pixels are `step_` apart.
  struct Run {
    int64_t tap;
    int64_t position;
    int64_t pixel;
    int64_t length;
  };

  static std::vector<Run> RunsAlong(const Window& window, size_t axis, int64_t pixels,
                                    int64_t positions);

  std::vector<Run> runs_;
  int64_t step_;
  int64_t pixel_count_;
  int64_t position_count_;
};

}  // namespace tenon::nn
