#include "eval/nn/sweep.h"

#include <algorithm>
#include <map>
#include <utility>

namespace tenon::nn {
namespace {

int64_t FirstPixel(const Window& window, size_t axis, int64_t position) {
  return position * window.strides[axis] - window.pads_begin[axis].number();
}

int64_t SpatialSize(const Ints& shape) {
  return ElementCount(Ints(shape.begin() + 2, shape.end()));
}

}  // namespace

TapRange TapsBetween(const Window& window, size_t axis, int64_t position, int64_t low,
                     int64_t high) {
  const int64_t start = FirstPixel(window, axis, position);
  const int64_t dilation = window.dilations[axis];
  const auto taps_before = [&](int64_t pixel) {
    return std::clamp<int64_t>((pixel - start + dilation - 1) / dilation, 0, window.kernel[axis]);
  };
  return {taps_before(low), taps_before(high)};
}

std::vector<Sweep::Run> Sweep::RunsAlong(const Window& window, size_t axis, int64_t pixels,
                                         int64_t positions) {
  std::map<int64_t, Run> by_tap;
  for (int64_t position = 0; position < positions; ++position) {
    const TapRange taps = TapsBetween(window, axis, position, 0, pixels);
    for (int64_t tap = taps.first; tap < taps.last; ++tap) {
      const int64_t pixel = FirstPixel(window, axis, position) + tap * window.dilations[axis];
      ++by_tap.try_emplace(tap, Run{tap, position, pixel, 0}).first->second.length;
    }
  }
  std::vector<Run> runs;
  runs.reserve(by_tap.size());
  for (const auto& entry : by_tap) runs.push_back(entry.second);
  return runs;
}

Sweep::Sweep(const Window& window, const Ints& image_shape, const Ints& positions_shape)
    : step_(window.strides.back()),
      pixel_count_(SpatialSize(image_shape)),
      position_count_(SpatialSize(positions_shape)) {
  if (ElementCount(image_shape) == 0 || ElementCount(positions_shape) == 0) return;
  ElementCount(window.kernel);  // Throws if a tap's offset could overflow.

  // Each meeting along the axes so far is extended by every run along the next one.
  runs_ = {{0, 0, 0, 1}};
  int64_t outer_step = 0;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t pixels = image_shape[axis + 2];
    const int64_t positions = positions_shape[axis + 2];
    const int64_t step = window.strides[axis];
    const std::vector<Run> along = RunsAlong(window, axis, pixels, positions);
    for (const Run& outer : std::exchange(runs_, {})) {
      for (int64_t i = 0; i < outer.length; ++i) {
        for (const Run& inner : along) {
          const Run run = {outer.tap * window.kernel[axis] + inner.tap,
                           (outer.position + i) * positions + inner.position,
                           (outer.pixel + i * outer_step) * pixels + inner.pixel, inner.length};
          Run* last = runs_.empty() ? nullptr : &runs_.back();
          if (last && last->tap == run.tap && last->position + last->length == run.position &&
              last->pixel + last->length * step == run.pixel) {
            last->length += run.length;
          } else {
            runs_.push_back(run);
          }
        }
      }
    }
    outer_step = step;
  }
}

void Sweep::Gather(const double* __restrict image, const double* __restrict taps,
                   double* __restrict positions) const {
  ForEach([=](int64_t tap, int64_t position, int64_t pixel) {
    positions[position] += taps[tap] * image[pixel];
  });
}

void Sweep::Scatter(const double* __restrict positions, const double* __restrict taps,
                    double* __restrict image) const {
  ForEach([=](int64_t tap, int64_t position, int64_t pixel) {
    image[pixel] += taps[tap] * positions[position];
  });
}

}  // namespace tenon::nn
