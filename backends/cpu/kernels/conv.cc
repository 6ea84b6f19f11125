// Chooses a convolution's algorithm, once its sizes are known.

#include "backends/cpu/kernels/conv.h"

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxRank = SlidingWindow::kMaxAxes + 2;

Verdict SupportsConv(const Node& node) {
  if (node.output()->rank() > kMaxRank) return Verdict::No("it has more than three spatial axes");
  return OnFloat32(node);
}

Convention ConvConvention(const Node& /*node*/, Layout /*wish*/) {
  using enum Layout;
  return {{kChannelsLast, kPlain, kPlain, kChannelsLast}, kChannelsLast};
}

// With few tiles, reading four times the weights costs more than the products that it saves.
bool SuitsWinograd(const Convolution& conv) {
  constexpr int64_t kLeastPixels = 144;
  const Ints ones = {1, 1};
  return conv.request.node.IntOr("winograd", 0) != 0 && conv.groups == 1 &&
         conv.window.kernel == Ints{3, 3} && conv.window.strides == ones &&
         conv.window.dilations == ones && conv.y.size() / conv.outputs >= kLeastPixels &&
         conv.y.shape[2] >= 3 && conv.y.shape[3] >= 3;
}

// A product's tiles are wasteful when a group has few outputs. oneDNN shapes its code to them,
// which repays its cost per launch unless the layer is tiny.
bool SuitsOneDnn(const Convolution& conv) {
  constexpr int64_t kMostOutputs = 8, kLeastProducts = 1 << 20;
  return conv.taps > 1 && conv.outputs > 1 && conv.outputs <= kMostOutputs &&
         conv.y.size() >= kLeastProducts / (conv.taps * conv.inputs);
}

Kernel ChooseKernel(const Convolution& conv) {
  if (conv.request.node.graph().model().hints().Find(kOneDnnHint)) return OneDnnConv(conv);
  if (conv.groups > 1 && conv.inputs == 1 && conv.outputs == 1) return DepthwiseConv(conv);
  if (SuitsWinograd(conv)) return WinogradConv(conv);
  return SuitsOneDnn(conv) ? OneDnnConv(conv) : ProductConv(conv);
}

Kernel MakeConv(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.rank() > kMaxRank) throw Unimplemented("it has more than three spatial axes");
  const Ints& w = request.inputs[Convolution::kWeights].shape;
  const Window window = ConvWindow(request.node, ToDims(x.shape), ToDims(w));
  const int64_t groups = request.node.Int("group");
  Kernel kernel = ChooseKernel({request, x, request.outputs[0], window, groups, w[1], w[0] / groups,
                                ElementCount(window.kernel), EpilogueOf(request.node)});
  if (request.Has(Convolution::kResidual)) kernel.may_overwrite = {Convolution::kResidual};
  return kernel;
}

}  // namespace

Kernel DepthwiseConv(const Convolution& conv) {
  ScratchPlan scratch;
  const SlidingWindow window(conv.request, conv.window, /*counts_pads=*/false, scratch);
  const LoopNest by_tap = Transposition({conv.groups, conv.taps}, {1, 0}, DType::kFloat32);
  const PackedOperand weights(
      conv.request, Convolution::kWeights, "depthwise", conv.groups * conv.taps,
      [by_tap](const std::byte* from, float* to) { by_tap.Run(1, to, {from}); }, scratch);
  const auto run = [window, weights, activation = conv.activation](const Buffers& buffers) {
    const float *packed = weights.Get(buffers), *residual = buffers.In(Convolution::kResidual);
    window.ForEachRow(buffers, [&](const WindowRow& row, int64_t offset) {
      Windows().depthwise(
          row, packed,
          {buffers.In(Convolution::kBias), residual ? residual + offset : nullptr, activation},
          buffers.Out() + offset);
    });
  };
  return Kernel::Running(run, scratch.byte_size());
}

void AddConvKernels(KernelTable& table) {
  table["Conv"] = table["tenon.FusedConv"] = {MakeConv, SupportsConv, ConvConvention};
}

}  // namespace tenon::cpu
