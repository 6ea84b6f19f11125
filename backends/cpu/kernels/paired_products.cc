#include "backends/cpu/kernels/paired_products.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/cpu/kernels/cast.h"
#include "backends/cpu/kernels/conv_product.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

constexpr size_t kWeights = 1;

// A convolution, or a product with a matrix, of x and constant weights. Neighbouring channels make
// the pairs; a group with an odd number gains a channel of zeros.
class PairedProduct {
 public:
  // `conv` is null for a matrix.
  PairedProduct(const KernelRequest& request, const Convolution* conv, ScratchPlan& scratch)
      : threads_(request.threads),
        groups_(conv ? conv->groups : 1),
        inputs_(conv ? conv->inputs : request.inputs[kWeights].shape[0]),
        outputs_(conv ? conv->outputs : request.inputs[kWeights].shape[1]),
        taps_(conv ? conv->taps : 1),
        pairs_((inputs_ + 1) / 2),
        runs_(request.inputs[0].size() / inputs_),
        activation_(EpilogueOf(request.node)),
        paired_(scratch.Floats(runs_ * pairs_)),
        pair_up_(LoopNest::Copy({runs_, inputs_}, {{2 * pairs_, 1}, sizeof(int16_t)},
                                DenseView({runs_, inputs_}, DType::kBFloat16))) {
    if (conv) conv_.emplace(*conv, pairs_, scratch);
    weights_ = request.Packed(kWeights, Format("pairs {}", groups_),
                              [&] { return Pack(request.inputs[kWeights].contents); });
  }

  // `p` has the result and what is added to it.
  void Run(const Buffers& buffers, MatrixProduct p) const {
    if (inputs_ % 2 != 0) std::memset(paired_.In(buffers), 0, runs_ * pairs_ * sizeof(float));
    pair_up_.Run(threads_, paired_.In(buffers), {buffers.inputs[0]});
    p.a = paired_.In(buffers);
    p.b = Panels::Packed(weights_.data<float>(), taps_ * pairs_);
    p.arithmetic = Arithmetic::kBFloat16Pairs;
    if (conv_) return conv_->Run(buffers, p);
    p.rows = runs_;
    p.columns = p.c_step = outputs_;
    p.depth = p.a_step = pairs_;
    p.activation = activation_;
    MultiplyInParallel(threads_, p);
  }

 private:
  Tensor Pack(const Tensor& w) const {
    Tensor packed =
        Tensor::Zeros(DType::kFloat32, {groups_ * PackedSize(taps_ * pairs_, outputs_)});
    const int64_t panel_size = taps_ * pairs_ * PanelWidth();
    ParallelFor(threads_, packed.size() / panel_size, panel_size, [&](int64_t first, int64_t end) {
      for (int64_t panel = first; panel < end; ++panel) {
        PackPanel(w, panel,
                  reinterpret_cast<int16_t*>(packed.mutable_bytes()) + 2 * panel * panel_size);
      }
    });
    return packed;
  }

  // `panel` counts across the groups.
  void PackPanel(const Tensor& w, int64_t panel, int16_t* to) const {
    const int64_t width = PanelWidth(), panels = (outputs_ + width - 1) / width;
    const int64_t column = panel % panels * width;
    const int64_t output_step = conv_ ? inputs_ * taps_ : 1, input_step = conv_ ? taps_ : outputs_;
    for (int64_t lane = 0; lane < std::min(width, outputs_ - column); ++lane) {
      const int64_t output = panel / panels * outputs_ + column + lane;
      const int16_t* from = reinterpret_cast<const int16_t*>(w.bytes()) + output * output_step;
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t i = 0; i < inputs_; ++i) {
          to[((tap * pairs_ + i / 2) * width + lane) * 2 + i % 2] = from[i * input_step + tap];
        }
      }
    }
  }

  int threads_;
  int64_t groups_;
  // Per group.
  int64_t inputs_;
  int64_t outputs_;
  int64_t taps_;
  int64_t pairs_;
  // Of `inputs_` elements, in x.
  int64_t runs_;
  Epilogue activation_;
  ScratchPlan::Part paired_;
  LoopNest pair_up_;
  std::optional<ConvProduct> conv_;
  Tensor weights_;
};

// Sums are float32, and are rounded once, after the epilogue.
Kernel BFloat16Kernel(const KernelRequest& request, const Convolution* conv) {
  constexpr size_t kBias = 2, kResidual = 3;
  ScratchPlan scratch;
  const PairedProduct product(request, conv, scratch);
  const int64_t size = request.outputs[0].size();
  const ScratchPlan::Part sums = scratch.Floats(size);
  const Tensor bias =
      request.Has(kBias) ? request.inputs[kBias].contents.Cast(DType::kFloat32) : Tensor();
  const auto run = [=, widen = Conversion(size, DType::kBFloat16, DType::kFloat32).value(),
                    narrow = Conversion(size, DType::kFloat32, DType::kBFloat16).value(),
                    threads = request.threads](const Buffers& buffers) {
    float* c = sums.In(buffers);
    const auto* residual = buffers.In<int16_t>(kResidual);
    if (residual) widen.Run(threads, c, {residual});
    product.Run(buffers, {.c = c,
                          .bias = bias.defined() ? bias.data<float>() : nullptr,
                          .addend = residual ? c : nullptr});
    narrow.Run(threads, buffers.outputs[0], {c});
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace

bool TakesBFloat16Pairs(const Node& node) {
  const auto is_fixed = [](const Value* value) { return !value || value->constant(); };
  return node.input(0)->dtype() == DType::kBFloat16 && is_fixed(node.input(1)) &&
         is_fixed(node.input(2));
}

Kernel BFloat16Conv(const Convolution& conv) { return BFloat16Kernel(conv.request, &conv); }

Kernel BFloat16FullyConnected(const KernelRequest& request) {
  return BFloat16Kernel(request, nullptr);
}

}  // namespace tenon::cpu
