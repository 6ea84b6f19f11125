#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/image_norms.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/pointwise.h"
#include "backends/cpu/simd/rows.h"
#include "eval/indexing.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

Verdict GivesNoStatistics(const Node& node) {
  if (node.IntOr("training_mode", 0) != 0) return Verdict::No("it is in training mode");
  for (size_t index = 1; index < node.outputs().size(); ++index) {
    if (node.output(index)->use_count() > 0) return Verdict::No("its statistics are read");
  }
  return OnFloat32(node);
}

// y = x * factor + shift, per channel, rounded step by step as in ONNX Runtime.
Kernel MakeBatchNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t channels = request.inputs[1].size();
  TensorSpec per_channel = {DType::kFloat32, Ints(std::max<int64_t>(x.rank() - 1, 1), 1)};
  per_channel.shape[0] = channels;
  const LoopNest nest =
      Broadcasting(request.outputs[0], {x, per_channel, per_channel}, {FloatRoutine("MulAdd")});
  const float epsilon = request.node.Float("epsilon");
  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    float *factor = buffers.Scratch(), *shift = factor + channels;
    const float *scale = buffers.In(1), *bias = buffers.In(2);
    const float *mean = buffers.In(3), *variance = buffers.In(4);
    for (int64_t c = 0; c < channels; ++c) {
      factor[c] = 1 / std::sqrt(variance[c] + epsilon) * scale[c];
      shift[c] = bias[c] - mean[c] * factor[c];
    }
    nest.Run(threads, buffers.Out(), {buffers.In(0), factor, shift});
  };
  Kernel kernel = Kernel::Running(run, 2 * channels * sizeof(float));
  kernel.may_overwrite = {0};
  return kernel;
}

// Row r takes its parameters from position r modulo `period`.
Kernel NormalizeRows(const KernelRequest& request, const Normalization& how, int64_t period) {
  const int64_t size = how.size, rows = request.inputs[0].size() / size;
  Kernel kernel = Kernel::Running([=, threads = request.threads](const Buffers& buffers) {
    const auto normalize = Rows().normalize;
    ParallelFor(threads, rows, 2 * size, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        normalize(how, buffers.In(0) + row * size, buffers.In(1) + row % period,
                  buffers.In(2) ? buffers.In(2) + row % period : nullptr,
                  buffers.Out() + row * size);
      }
    });
  });
  kernel.may_overwrite = {0};
  return kernel;
}

Verdict SupportsLayerNorm(const Node& node) {
  const Value& x = *node.input(0);
  int64_t axis = node.Int("axis");
  if (axis >= 0) axis -= x.rank();
  if (axis >= 0 || -axis > x.rank()) return Verdict::No("its operand's rank is unknown");
  for (const Value* parameter : {node.input(1), node.input(2)}) {
    if (!parameter) continue;
    bool spans_row = parameter->rank() >= -axis;
    for (int64_t back = -1; back >= -parameter->rank(); --back) {
      const Dim size = parameter->dim(back);
      // A fixed size other than 1 cannot be broadcast, so it is the operand's too.
      const bool is_whole = size == x.dim(back) || (size.IsNumber() && size != 1);
      spans_row &= back >= axis ? is_whole : size == 1;
    }
    if (!spans_row) return Verdict::No("its scale or bias is not one number per column");
  }
  return GivesNoStatistics(node);
}

Kernel MakeLayerNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  const int64_t axis = NormalizeAxis(request.node.Int("axis"), x.rank());
  return NormalizeRows(request,
                       {.size = SizeBetween(x.shape, axis, x.rank()),
                        .epsilon = request.node.Float("epsilon"),
                        .centres = request.node.Is("LayerNormalization")},
                       1);
}

Kernel MakeInstanceNorm(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.layout != Layout::kPlain) return NormalizeChannelsLast(request, x.shape[1]);
  return NormalizeRows(request,
                       {.size = SizeBetween(x.shape, 2, x.rank()),
                        .epsilon = request.node.Float("epsilon"),
                        .scalar_parameters = true},
                       x.shape[1]);
}

}  // namespace

void AddNormKernels(KernelTable& table) {
  table["BatchNormalization"] = {MakeBatchNorm, GivesNoStatistics, KeepsLayout};
  table["LayerNormalization"] = table["RMSNormalization"] = {MakeLayerNorm, SupportsLayerNorm};
  table["InstanceNormalization"] = {MakeInstanceNorm, OnFloat32, KeepsLayout};
}

}  // namespace tenon::cpu
