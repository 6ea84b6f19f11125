// The operators on groups of channels: tenon.ChannelShuffle and GroupNormalization.

#include "backends/cpu/kernels/image_norms.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"

namespace tenon::cpu {
namespace {

Kernel MakeChannelShuffle(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t groups = request.node.Int("groups"), channels = x.shape[1];
  const int64_t inner = x.layout == Layout::kPlain ? SizeBetween(x.shape, 2, x.rank()) : 1;
  // The usual case, whose runs are too short for a transposition to be fast.
  if (groups == 2 && inner == 1 && x.dtype == DType::kFloat32) {
    return Kernel::Running(
        [=, pixels = x.size() / channels, threads = request.threads](const Buffers& buffers) {
          ParallelFor(threads, pixels, channels, [&](int64_t first, int64_t end) {
            for (int64_t at = first * channels; at < end * channels; at += channels) {
              Rows().interleave_halves(buffers.In(0) + at, buffers.Out() + at, channels / 2);
            }
          });
        });
  }
  const LoopNest copy = Transposition(
      {x.size() / channels / inner, groups, channels / groups, inner}, {0, 2, 1, 3}, x.dtype);
  return Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    copy.Run(threads, buffers.Out(), {buffers.In(0)});
  });
}

// Each group takes its channels' scale and bias while it is still in cache.
Kernel MakeGroupNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t groups = request.node.Int("num_groups"), channels = x.shape[1] / groups;
  if (x.layout != Layout::kPlain) return NormalizeChannelsLast(request, groups);
  const int64_t pixels = SizeBetween(x.shape, 2, x.rank());
  const Normalization how = {.size = channels * pixels,
                             .epsilon = request.node.Float("epsilon"),
                             .scalar_parameters = true};
  const PlaneRoutine affine = FloatRoutine("MulAdd");
  Kernel kernel = Kernel::Running(
      [=, count = x.shape[0] * groups, threads = request.threads](const Buffers& buffers) {
        ParallelFor(threads, count, 3 * how.size, [&](int64_t first, int64_t end) {
          for (int64_t group = first; group < end; ++group) {
            const float one = 1;
            const Plane::Operand y = {buffers.Out() + group * how.size, pixels, 1};
            const auto by_channel = [&](size_t input) {
              return Plane::Operand{
                  const_cast<float*>(buffers.In(input)) + group % groups * channels, 1, 0};
            };
            Rows().normalize(how, buffers.In(0) + group * how.size, &one, nullptr, y.Row<float>(0));
            affine({channels, pixels, {y, y, by_channel(1), by_channel(2)}});
          }
        });
      });
  kernel.may_overwrite = {0};
  return kernel;
}

}  // namespace

void AddChannelGroupKernels(KernelTable& table) {
  table["tenon.ChannelShuffle"] = {MakeChannelShuffle, OnAnyType, KeepsLayout};
  table["GroupNormalization"] = {MakeGroupNorm, OnFloat32, KeepsLayout};
}

}  // namespace tenon::cpu
