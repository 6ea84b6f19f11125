// Chooses a convolution's algorithm, once its sizes are known.

#include "backends/cpu/kernels/conv.h"

#include <utility>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/paired_products.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "backends/cpu/simd/pointwise.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxRank = SlidingWindow::kMaxAxes + 2;

Verdict SupportsConv(const Node& node) {
  if (node.output()->rank() > kMaxRank) return Verdict::No("it has more than three spatial axes");
  const bool is_wide = node.input(Convolution::kWeights)->dim(0) != node.Int("group");
  return is_wide && TakesBFloat16Pairs(node) ? Verdict(true) : OnFloat32(node);
}

Convention ConvConvention(const Node& /*node*/, Layout /*hint*/) {
  using enum Layout;
  return {{kChannelsLast, kPlain, kPlain, kChannelsLast}, kChannelsLast};
}

bool AllowsWinograd(const Convolution& conv) {
  const Ints ones = {1, 1};
  return conv.request.node.IntOr("winograd", 0) != 0 && conv.groups == 1 &&
         conv.window.kernel == Ints{3, 3} && conv.window.strides == ones &&
         conv.window.dilations == ones;
}

Kernel ChooseAlgorithm(const Convolution& conv) {
  if (conv.x.dtype == DType::kBFloat16) return BFloat16Conv(conv);
  if (conv.groups > 1 && conv.inputs == 1 && conv.outputs == 1) return DepthwiseConv(conv);
  std::optional<Kernel> winograd = AllowsWinograd(conv) ? WinogradConv(conv) : std::nullopt;
  return winograd ? std::move(*winograd) : ProductConv(conv);
}

Kernel KernelOf(const Convolution& conv) {
  Kernel kernel = ChooseAlgorithm(conv);
  if (conv.request.Has(Convolution::kResidual)) kernel.may_overwrite = {Convolution::kResidual};
  return kernel;
}

Kernel MakeConv(const KernelRequest& request) { return KernelOf(ConvolutionOf(request)); }

Verdict SupportsFloat16Conv(const Node& node) {
  const Verdict verdict = OnFloat32(node);
  return verdict ? SupportsConv(node) : verdict;
}

// The epilogue has room for one function. If the activation takes it, rounding is a pass of its
// own.
Kernel MakeFloat16Conv(const KernelRequest& request) {
  Convolution conv = ConvolutionOf(request);
  const PlaneOp round = {FloatRoutine("RoundToFloat16")};
  if (!conv.activation.then.routine) {
    conv.activation.then = round;
    return KernelOf(conv);
  }
  Kernel kernel = KernelOf(conv);
  kernel.bind = [bind = std::move(kernel.bind), nest = Broadcasting(conv.y, {conv.y}, round),
                 threads = request.threads](const Buffers& buffers) -> Launch {
    return [&, convolve = bind(buffers)] {
      convolve();
      nest.Run(threads, buffers.Out(), {buffers.Out()});
    };
  };
  return kernel;
}

}  // namespace

Convolution ConvolutionOf(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.rank() > kMaxRank) throw Unimplemented("it has more than three spatial axes");
  const Ints& w = request.inputs[Convolution::kWeights].shape;
  const Window window = ConvWindow(request.node, ToDims(x.shape), ToDims(w));
  const int64_t groups = request.node.Int("group");
  return {request,
          x,
          request.outputs[0],
          window,
          groups,
          w[1],
          w[0] / groups,
          ElementCount(window.kernel),
          EpilogueOf(request.node)};
}

void AddConvKernels(KernelTable& table) {
  table["Conv"] = table["tenon.FusedConv"] = {MakeConv, SupportsConv, ConvConvention};
  table["tenon.Float16Conv"] = {MakeFloat16Conv, SupportsFloat16Conv, ConvConvention};
}

}  // namespace tenon::cpu
