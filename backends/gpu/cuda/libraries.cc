#include "backends/gpu/cuda/libraries.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "backends/gpu/cuda/epilogues.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "support/make_error.h"

namespace tenon::cuda {
namespace {

bool HasChannelsLast(const TensorSpec& spec) {
  return spec.layout == Layout::kChannelsLast || spec.size() == spec.shape[0] * spec.shape[1];
}

// A convolution that takes each pixel by itself is the product of the pixels and the weights.
std::optional<ProductProblem> AsProduct(const KernelRequest& request, const ConvProblem& conv) {
  const auto all = [](const Ints& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  const WindowSizes& window = conv.window;
  if (conv.transposed || conv.groups != 1 || !all(window.kernel, 1) || !all(window.strides, 1) ||
      !all(window.pads_begin, 0) || !all(window.pads_end, 0) ||
      !HasChannelsLast(request.inputs[ConvProblem::kInput]) ||
      !HasChannelsLast(request.outputs[0]) ||
      (conv.has_residual && !HasChannelsLast(request.inputs[ConvProblem::kResidual]))) {
    return std::nullopt;
  }
  ProductProblem product = {.dtype = conv.dtype,
                            .rows = conv.batch * ElementCount(window.output),
                            .columns = conv.outputs,
                            .depth = conv.inputs,
                            .a = {ConvProblem::kInput, conv.inputs, 1},
                            .b = {ConvProblem::kWeights, 1, conv.inputs},
                            .activation = conv.activation};
  if (conv.has_bias) product.bias = {ConvProblem::kBias, 0, 1};
  if (conv.has_residual) product.residual = ConvProblem::kResidual;
  return product;
}

bool IsEmpty(const TensorSpec& spec) { return spec.present() && spec.size() == 0; }

}  // namespace

Libraries::Libraries(std::shared_ptr<const Context> context, GpuDevice& device)
    : context_(std::move(context)), device_(device) {
  gpu::AddTiledKernels(cores_);
}

template <typename Library, typename Question>
void Libraries::Ask(Lazy<Library>& lazy, Offers& offers, const Question& question) {
  if (!std::exchange(lazy.tried, true)) {
    try {
      lazy.library.emplace(context_);
    } catch (const Error& error) {
      context_->logger().Warn(
          Format("{}; tenon's own kernels take its place, and may be slower", error.summary()));
    }
  }
  if (!lazy.library) return;
  try {
    std::ranges::move(question(*lazy.library), std::back_inserter(offers.candidates));
  } catch (const Error& error) {
    offers.refusals.push_back(error.summary());
  }
}

// A library may lack the activation, or lose a NaN in it. A generated kernel then applies it.
template <typename Problem, typename Offer>
void Libraries::WithAndWithoutActivation(Problem problem, Offers& offers, const Offer& offer) {
  offer(problem);
  const Activation activation = std::exchange(problem.activation, {});
  if (activation.op.empty()) return;
  const size_t first = offers.candidates.size();
  offer(problem);
  for (Candidate& candidate : std::span(offers.candidates).subspan(first)) {
    candidate = ThenActivate(std::move(candidate), activation, device_);
  }
}

void Libraries::OfferProduct(const ProductProblem& product, Offers& offers) {
  WithAndWithoutActivation(product, offers, [&](const ProductProblem& part) {
    if (!Cublas::CanExpress(part)) return;
    Ask(cublas_, offers, [&](const Cublas& cublas) { return cublas.Multiply(part); });
  });
}

void Libraries::OfferConvolution(const KernelRequest& request, Offers& offers) {
  const ConvProblem conv = ReadConv(request);
  if (const auto product = AsProduct(request, conv)) OfferProduct(*product, offers);
  WithAndWithoutActivation(conv, offers, [&](const ConvProblem& part) {
    if (!Cudnn::CanExpress(part)) return;
    Ask(cudnn_, offers, [&](Cudnn& cudnn) { return cudnn.Convolve(request, part); });
  });
}

Offers Libraries::OffersFor(const KernelRequest& request) {
  Offers offers;
  const Node& node = request.node;
  if (std::ranges::any_of(request.inputs, IsEmpty)) return offers;
  if (node.IsOneOf({"MatMul", "Gemm", "tenon.FullyConnected"})) {
    OfferProduct(ReadProduct(request), offers);
  } else if (node.Is("Conv") || node.Is("tenon.FusedConv")) {
    OfferConvolution(request, offers);
  } else if (node.Is(kMultiHeadAttention)) {
    const AttentionProblem attention = ReadAttention(request);
    if (Cudnn::CanExpress(attention)) {
      Ask(cudnn_, offers, [&](Cudnn& cudnn) { return cudnn.Attend(attention); });
      if (!attention.steps.empty()) offers.mask = attention.steps[0].operands[0].index;
    }
  } else if (const std::optional<gpu::SplitRegion> split = gpu::SplitAtCore(request, cores_)) {
    offers = OffersFor(*split->core);
    for (Candidate& candidate : offers.candidates) {
      candidate = ThenFinishRegion(std::move(candidate), *split, device_);
    }
  }
  return offers;
}

}  // namespace tenon::cuda
