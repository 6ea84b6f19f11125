// Conv and tenon.FusedConv.

#include <algorithm>

#include "backends/cpu/kernels/image_layout.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/onednn_conv.h"
#include "backends/cpu/kernels/operands.h"
#include "runtime/layout.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

constexpr size_t kWeights = 1, kBias = 2, kResidual = 3;

Verdict SupportsConv(const Node& node) {
  const int64_t rank = node.output()->rank();
  if (rank < 3 || rank > 5) return Verdict::No("it is not known to have one to three spatial axes");
  return OnFloat32(node);
}

// Outside these limits oneDNN has only a very slow kernel for blocks.
bool SuitsBlocks(const Node& node, int64_t block) {
  const auto at_most = [](const Ints& numbers, int64_t limit) {
    return std::all_of(numbers.begin(), numbers.end(), [&](int64_t n) { return n <= limit; });
  };
  const auto w = node.input(kWeights)->type().FixedShape();
  if (!w || !at_most({w->begin() + 2, w->end()}, 7) || !at_most(node.IntsOr("pads", {}), 3) ||
      !at_most(node.IntsOr("dilations", {}), 1)) {
    return false;
  }
  const int64_t groups = node.Int("group"), inputs = (*w)[1], outputs = (*w)[0] / groups;
  if (inputs == 1 && outputs == 1) return true;
  return outputs % block == 0 && (inputs % block == 0 || (groups == 1 && inputs <= 3));
}

// The few channels of a picture are read plain, straight into blocks.
Convention ConvConvention(const Node& node, Layout wish) {
  const Type& x = node.input(0)->type();
  Layout layout = wish == Layout::kChannelsLast ? wish : ImageLayout(node.output()->type());
  const bool is_picture = !CanHold(layout, x) && ProvablyLessEqual(x.dim(1), 3);
  if (BlockSize(layout) > 1 &&
      !(SuitsBlocks(node, BlockSize(layout)) && (is_picture || CanHold(layout, x)))) {
    layout = Layout::kChannelsLast;
  }
  const Layout input = CanHold(layout, x) ? layout : Layout::kPlain;
  const Value* residual = node.input(kResidual);
  return {{input, Layout::kPlain, Layout::kPlain, residual ? layout : Layout::kPlain}, layout};
}

Kernel MakeConv(const KernelRequest& request) {
  const TensorSpec &x = request.inputs[0], &w = request.inputs[kWeights], &y = request.outputs[0];
  const Node& node = request.node;
  const OneDnnConv conv({.x = x,
                         .weights = w.shape,
                         .y = y,
                         .window = ConvWindow(node, ToDims(x.shape), ToDims(w.shape)),
                         .groups = node.Int("group"),
                         .has_bias = request.Has(kBias),
                         .accumulates = request.Has(kResidual),
                         .activation = node.Is("Conv") ? Activation{} : FusedActivation(node),
                         .threads = request.threads});
  ScratchPlan scratch;
  const ScratchPlan::Part workspace = scratch.Bytes(conv.scratch_bytes());
  const PackedOperand weights(
      request, kWeights, conv.weight_format(), conv.packed_floats(),
      [conv](const std::byte* from, float* to) { conv.Pack(from, to); }, scratch);
  const LoopNest copy_residual = LoopNest::Copy({y.size()}, {{1}}, {{1}});

  const auto bind = [=, threads = request.threads](const Buffers& buffers) -> Launch {
    return [&, threads,
            convolve = conv.Bind(buffers.In(0), weights.Address(buffers), buffers.In(kBias),
                                 buffers.Out(), workspace.In(buffers))] {
      weights.Get(buffers);
      const float* residual = buffers.In(kResidual);
      if (residual && residual != buffers.Out())
        copy_residual.Run(threads, buffers.Out(), {residual});
      convolve();
    };
  };
  Kernel kernel = {bind, scratch.byte_size()};
  if (request.Has(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

}  // namespace

void AddConvKernels(KernelTable& table) {
  table["Conv"] = table["tenon.FusedConv"] = {MakeConv, SupportsConv, ConvConvention};
}

}  // namespace tenon::cpu
