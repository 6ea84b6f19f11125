// Resizes one axis at a time, the innermost first, so that the long runs come last.

#include "ops/nn/resize.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "eval/indexing.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

// [outer, from, inner] becomes [outer, to, inner].
struct Stage {
  int64_t outer;
  int64_t from;
  int64_t to;
  int64_t inner;
  ResizeTaps taps;
  std::vector<float> weights = {taps.weights.begin(), taps.weights.end()};
  ScratchPlan::Part result = {};

  void Run(int threads, const float* x, float* y) const {
    ParallelFor(threads, outer * to, inner * taps.width + 4, [&](int64_t first, int64_t end) {
      for (int64_t item = first, slab = first / to, at = first % to; item < end; ++item) {
        if (inner == 1) {
          y[item] = Sample(x + slab * from, at);
        } else {
          Blend(x + slab * from * inner, at, y + item * inner);
        }
        if (++at == to) at = 0, ++slab;
      }
    });
  }

  // A tap of no weight is skipped, lest an infinity beside a sample make it NaN.
  float Sample(const float* line, int64_t position) const {
    // The one number that adds nothing, even to -0.
    float sum = -0.f;
    for (int64_t tap = position * taps.width; tap < (position + 1) * taps.width; ++tap) {
      if (weights[tap] != 0) sum += weights[tap] * line[taps.sources[tap]];
    }
    return sum;
  }

  // The same, of runs of `inner` elements.
  void Blend(const float* slab, int64_t position, float* __restrict y) const {
    const int64_t count = inner;
    bool started = false;
    for (int64_t tap = position * taps.width; tap < (position + 1) * taps.width; ++tap) {
      const float weight = weights[tap];
      const float* x = slab + taps.sources[tap] * count;
      if (weight == 0) continue;
      if (std::exchange(started, true)) {
        for (int64_t j = 0; j < count; ++j) y[j] += weight * x[j];
      } else {
        for (int64_t j = 0; j < count; ++j) y[j] = weight * x[j];
      }
    }
    if (!started) std::fill_n(y, count, 0.f);
  }
};

Verdict SupportsResize(const Node& node) {
  if (node.String("coordinate_transformation_mode") == "tf_crop_and_resize") {
    return Verdict::No("it crops to a region");
  }
  return FirstIsFloat32(node);
}

Kernel MakeResize(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.size() == 0) throw Unimplemented("there is nothing to sample");
  const auto contents = [&](size_t input) {
    return request.Has(input) ? &request.inputs[input].contents : nullptr;
  };
  const std::vector<ResizeAxis> axes =
      ResizeAxes(request.node, x.shape, nullptr, contents(2), contents(3));

  Ints shape = PhysicalShape(x.shape, x.layout);
  ScratchPlan scratch;
  std::vector<Stage> stages;
  for (int64_t logical = x.rank(); logical-- > 0;) {
    if (axes[logical].IsIdentity()) continue;
    const int64_t axis = PhysicalAxis(logical, x.rank(), x.layout);
    if (!stages.empty()) stages.back().result = scratch.Floats(ElementCount(shape));
    stages.push_back({SizeBetween(shape, 0, axis), shape[axis], axes[logical].output,
                      SizeBetween(shape, axis + 1, std::ssize(shape)),
                      ResizeTapsAlong(request.node, axes[logical])});
    shape[axis] = axes[logical].output;
  }
  if (stages.empty()) return Kernel::View();

  const auto run = [stages, threads = request.threads](const Buffers& buffers) {
    const float* from = buffers.In(0);
    for (const Stage& stage : stages) {
      float* to = &stage == &stages.back() ? buffers.Out() : stage.result.In(buffers);
      stage.Run(threads, from, to);
      from = to;
    }
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace

void AddResizeKernel(KernelTable& table) {
  table["Resize"] = {MakeResize, SupportsResize, KeepsLayoutGiven({2, 3}),
                     /*takes_empty_operands=*/true};
}

}  // namespace tenon::cpu
