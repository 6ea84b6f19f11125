// LRN of images whose channels are last.

#include <algorithm>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"

namespace tenon::cpu {
namespace {

// y = x * exp(-beta * log(bias + alpha / size * the sum of the neighbouring channels' squares))
Kernel MakeLocalResponseNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t channels = x.shape[1], size = request.node.Int("size");
  // Squares lie between zeros, as far as a window can reach past the channels.
  const int64_t before = std::min((size - 1) / 2, channels), after = std::min(size / 2, channels);
  const int64_t padded = before + channels + after, per_thread = padded + channels + 16;
  const float share = request.node.Float("alpha") / static_cast<float>(size);
  const float bias = request.node.Float("bias"), power = -request.node.Float("beta");
  const PlaneRoutine multiply = FloatRoutine("Mul");
  const PlaneOp log = {FloatRoutine("Log")}, exp = {FloatRoutine("Exp")};
  const auto run = [=, pixels = x.size() / channels,
                    threads = request.threads](const Buffers& buffers) {
    ParallelFor(threads, pixels, 8 * channels, [&](int64_t first, int64_t end) {
      float *squares = buffers.Scratch() + PartNumber() * per_thread, *sums = squares + padded;
      std::fill_n(squares, padded, 0.f);
      const Plane::Operand total = {sums, 0, 1};
      for (int64_t at = first * channels; at < end * channels; at += channels) {
        const Plane::Operand pixel = {const_cast<float*>(buffers.In(0)) + at, 0, 1};
        multiply({1, channels, {{squares + before, 0, 1}, pixel, pixel}});
        Rows().reduce_columns(Reduction::kSum, squares, before + after + 1, 1, channels,
                              /*divisor=*/1, sums);
        for (int64_t c = 0; c < channels; ++c) sums[c] = sums[c] * share + bias;
        log.InPlace(sums, 1, channels, 0);
        for (int64_t c = 0; c < channels; ++c) sums[c] *= power;
        exp.InPlace(sums, 1, channels, 0);
        multiply({1, channels, {{buffers.Out() + at, 0, 1}, pixel, total}});
      }
    });
  };
  return Kernel::Running(run, request.threads * per_thread * sizeof(float));
}

// With these the power's base is positive, and the logarithm gives its value even at infinity.
Verdict SupportsLocalResponseNorm(const Node& node) {
  if (node.input(0)->rank() < 3) return Verdict::No("its operand is not an image");
  if (node.Float("bias") > 0 && node.Float("alpha") >= 0 && node.Float("beta") > 0)
    return OnFloat32(node);
  return Verdict::No("bias, alpha or beta is not positive");
}

}  // namespace

void AddLocalResponseNormKernel(KernelTable& table) {
  table["LRN"] = {MakeLocalResponseNorm, SupportsLocalResponseNorm, NeedsChannelsLast};
}

}  // namespace tenon::cpu
