#include "backends/cpu/kernels/patches.h"

#include <utility>

#include "eval/indexing.h"

namespace tenon::cpu {

Patches::Patches(int threads, const Ints& image, const Window& window, int64_t elements,
                 size_t width, ScratchPlan& scratch)
    : threads_(threads), positions_(Numbers(window.output)) {
  const Ints strides = PlanPadding(window, image, width, scratch);
  positions_.insert(positions_.begin(), image[0]);
  position_steps_.assign(strides.begin(), strides.end() - 1);
  Ints runs = window.kernel, run_steps;
  for (size_t axis = 0; axis < runs.size(); ++axis) {
    run_steps.push_back(strides[axis + 1] * window.dilations[axis]);
    position_steps_[axis + 1] *= window.strides[axis];
  }
  // Taps that follow one another in memory make one run.
  for (int64_t length = elements; !runs.empty(); runs.pop_back()) {
    if (runs.back() > 1 && run_steps[runs.size() - 1] != length) break;
    length *= runs.back();
  }
  run_offsets_ = Offsets(runs, run_steps);
}

Ints Patches::PlanPadding(const Window& window, const Ints& image, size_t width,
                          ScratchPlan& scratch) {
  const Ints before = Numbers(window.pads_begin), after = Numbers(window.pads_end);
  Ints shape = image;
  for (size_t axis = 0; axis < before.size(); ++axis) shape[axis + 1] += before[axis] + after[axis];
  if (shape == image) return RowMajorStrides(image);
  padded_ = scratch.Bytes(ElementCount(shape) * width);

  View inside = {RowMajorStrides(shape), width};
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t stride = inside.strides[axis + 1], end = before[axis] + image[axis + 1];
    inside.offset += before[axis] * stride;
    Ints border = shape;
    for (const auto& [start, size] : {std::pair(int64_t{0}, before[axis]), {end, after[axis]}}) {
      border[axis + 1] = size;
      borders_.push_back(LoopNest::Copy(border, {inside.strides, width, start * stride},
                                        {Ints(shape.size()), width}));
    }
  }
  middle_ = LoopNest::Copy(image, inside, {RowMajorStrides(image), width});
  return inside.strides;
}

}  // namespace tenon::cpu
