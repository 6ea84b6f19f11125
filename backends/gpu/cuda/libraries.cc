#include "backends/gpu/cuda/libraries.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/gpu/codegen/size.h"
#include "backends/gpu/cuda/attention_masks.h"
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

// A library may copy its operands into a layout that suits it, so the limit grows with them.
Terms TermsFor(const KernelRequest& request, bool allows_tf32) {
  constexpr size_t kLeastWorkspaceLimit = size_t{32} << 20;
  size_t bytes = 0;
  bool sizes_vary = false;
  for (const auto specs : {request.inputs, request.outputs}) {
    for (const TensorSpec& spec : specs) {
      if (!spec.present()) continue;
      bytes += spec.byte_size();
      sizes_vary |= !gpu::CountOf(spec).fixed();
    }
  }
  return {std::max(kLeastWorkspaceLimit, bytes), allows_tf32, sizes_vary};
}

}  // namespace

Libraries::Libraries(std::shared_ptr<const Context> context, GpuDevice& device, bool allows_tf32)
    : context_(std::move(context)), device_(device), allows_tf32_(allows_tf32) {
  gpu::AddTiledKernels(cores_);
}

template <typename Library>
const Library* Libraries::Loaded(Lazy<Library>& lazy) {
  if (!std::exchange(lazy.tried, true)) {
    try {
      lazy.library.emplace(context_);
    } catch (const Error& error) {
      // A shortage of memory may pass.
      lazy.tried = error.category() != ErrorCategory::kResourceExhausted;
      context_->logger().Warn(
          Format("{}; tenon's own kernels take its place, and may be slower", error.summary()));
    }
  }
  return lazy.library ? &*lazy.library : nullptr;
}

std::optional<Candidate> Libraries::OnCublas(const ProductProblem& product, const Terms& terms) {
  const Cublas* const cublas = Cublas::CanExpress(product) ? Loaded(cublas_) : nullptr;
  return cublas ? std::optional(cublas->Offer(product, terms)) : std::nullopt;
}

std::optional<Candidate> Libraries::OnCudnn(const std::optional<CudnnPattern>& pattern,
                                            const Terms& terms) {
  const Cudnn* const cudnn = pattern ? Loaded(cudnn_) : nullptr;
  return cudnn ? std::optional(cudnn->Offer(*pattern, terms)) : std::nullopt;
}

// A library may lack the activation, or lose a NaN in it. A generated kernel then applies it.
template <typename Problem, typename Offer>
void Libraries::WithAndWithoutActivation(Problem problem, Offers& offers, const Offer& offer) {
  const std::optional<Candidate> whole = offer(problem);
  if (whole) offers.candidates.push_back(*whole);
  const Activation activation = std::exchange(problem.activation, {});
  std::optional<Candidate> part = activation.op.empty() ? std::nullopt : offer(problem);
  if (!part) return;
  part->is_reserve = whole.has_value();
  offers.candidates.push_back(ThenActivate(std::move(*part), activation, device_));
}

void Libraries::OfferProduct(const ProductProblem& product, Offers& offers) {
  const int64_t row_of_a = product.a.column_stride == 1 ? product.depth : product.rows;
  const int64_t row_of_b = product.b.column_stride == 1 ? product.columns : product.depth;
  for (const int64_t row : {row_of_a, row_of_b, product.columns}) {
    offers.premises +=
        Format(" {}", std::gcd(row * ByteWidth(product.dtype), kDeviceOperandAlignment));
  }
  WithAndWithoutActivation(
      product, offers, [&](const ProductProblem& part) { return OnCublas(part, offers.terms); });
}

void Libraries::OfferSelectedRelu(const std::optional<CudnnPattern>& pattern, Offers& offers) {
  std::optional<Candidate> candidate = OnCudnn(pattern, offers.terms);
  if (!candidate) return;
  candidate->name += " with ReLU as a select";
  candidate->is_reserve = true;
  offers.candidates.push_back(std::move(*candidate));
}

void Libraries::OfferConvolution(const KernelRequest& request, Offers& offers) {
  const ConvProblem conv = ReadConv(request);
  if (const auto product = AsProduct(request, conv)) OfferProduct(*product, offers);
  WithAndWithoutActivation(conv, offers, [&](const ConvProblem& part) {
    return OnCudnn(ConvolutionPattern(request, part, ReluForm::kNative), offers.terms);
  });
  if (conv.activation.op == "Relu") {
    OfferSelectedRelu(ConvolutionPattern(request, conv, ReluForm::kSelect), offers);
  }
}

void Libraries::OfferAttention(const KernelRequest& request, Offers& offers) {
  const AttentionProblem attention = ReadAttention(request);
  const std::optional<MaskPlan> plan = PlanMasks(request, attention, offers.terms);
  if (!plan) return;
  std::optional<Candidate> candidate = OnCudnn(AttentionPattern(attention, *plan), offers.terms);
  if (!candidate) return;
  offers.candidates.push_back(WithMasks(std::move(*candidate), request, *plan, device_));
  offers.masks = plan->masks;
  if (plan->hides_finitely) offers.premises = "hides finitely";
}

Offers Libraries::OffersFor(const KernelRequest& request) {
  Offers offers = {TermsFor(request, allows_tf32_)};
  const Node& node = request.node;
  if (std::ranges::any_of(request.inputs, IsEmpty)) return offers;
  if (node.IsOneOf({"MatMul", "Gemm", "tenon.FullyConnected"})) {
    const ProductProblem product = ReadProduct(request);
    OfferProduct(product, offers);
    OfferSelectedRelu(ProductPattern(product), offers);
  } else if (node.Is("Conv") || node.Is("tenon.FusedConv")) {
    OfferConvolution(request, offers);
  } else if (node.Is(kMultiHeadAttention)) {
    OfferAttention(request, offers);
  } else if (const std::optional<gpu::SplitRegion> split = gpu::SplitAtCore(request, cores_)) {
    offers = OffersFor(*split->core);
    for (Candidate& candidate : offers.candidates) {
      candidate = ThenFinishRegion(std::move(candidate), *split, device_);
    }
  }
  return offers;
}

}  // namespace tenon::cuda
