#include "backends/cpu/kernels/paired_products.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "backends/cpu/kernels/cast.h"
#include "backends/cpu/kernels/conv_product.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "support/errors.h"

namespace tenon::cpu {
namespace {

constexpr size_t kWeights = 1, kZero = 2, kWeightZero = 3, kScale = 4, kShift = 5;

template <typename Level>
void Centre(const Plane& plane) {
  const int zero = *plane.operands[2].Row<Level>(0);  // NOLINT(bugprone-signed-char-misuse)
  const int64_t columns = plane.columns;
  for (int64_t row = 0; row < plane.rows; ++row) {
    int16_t* __restrict to = plane.operands[0].Row<int16_t>(row);
    const Level* from = plane.operands[1].Row<Level>(row);
    for (int64_t j = 0; j < columns; ++j) to[j] = static_cast<int16_t>(from[j] - zero);
  }
}

// A convolution, or a product with a matrix, of x and constant weights. Neighbouring channels make
// the pairs; a group with an odd number gains a channel of zeros.
class PairedProduct {
 public:
  // `conv` is null for a matrix.
  PairedProduct(const KernelRequest& request, const Convolution* conv, ScratchPlan& scratch)
      : threads_(request.threads),
        has_levels_(request.inputs[0].dtype != DType::kBFloat16),
        groups_(conv ? conv->groups : 1),
        inputs_(conv ? conv->inputs : request.inputs[kWeights].shape[0]),
        outputs_(conv ? conv->outputs : request.inputs[kWeights].shape[1]),
        taps_(conv ? conv->taps : 1),
        pairs_((inputs_ + 1) / 2),
        runs_(request.inputs[0].size() / inputs_),
        activation_(EpilogueOf(request.node)),
        paired_(scratch.Floats(runs_ * pairs_)),
        pair_up_(PairingOf(request.inputs[0].dtype)) {
    if (conv) conv_.emplace(*conv, pairs_, scratch);
    const bool centres = has_levels_ && request.Has(kWeightZero);
    const Tensor zeros = centres ? request.inputs[kWeightZero].contents : Tensor::OfInts({0});
    weights_ = request.Packed(kWeights, Format("pairs {} {}", groups_, zeros.Hash()),
                              [&] { return Pack(request.inputs[kWeights].contents, zeros); });
  }

  // `p` has the result and what is added to it, or scales it.
  void Run(const Buffers& buffers, MatrixProduct p) const {
    static constexpr uint8_t kNoZero = 0;
    const uint8_t* zero = has_levels_ ? buffers.In<uint8_t>(kZero) : nullptr;
    if (inputs_ % 2 != 0) std::memset(paired_.In(buffers), 0, runs_ * pairs_ * sizeof(float));
    pair_up_.Run(threads_, paired_.In(buffers), {buffers.inputs[0], zero ? zero : &kNoZero});
    p.a = paired_.In(buffers);
    p.b = Panels::Packed(weights_.data<float>(), taps_ * pairs_);
    p.arithmetic = has_levels_ ? Arithmetic::kInt16Pairs : Arithmetic::kBFloat16Pairs;
    if (conv_) return conv_->Run(buffers, p);
    p.rows = runs_;
    p.columns = p.c_step = outputs_;
    p.depth = p.a_step = pairs_;
    p.activation = activation_;
    MultiplyInParallel(threads_, p);
  }

  int64_t channels() const { return groups_ * outputs_; }

 private:
  LoopNest PairingOf(DType dtype) const {
    const Ints shape = {runs_, inputs_};
    const View to = {{2 * pairs_, 1}, sizeof(int16_t)};
    if (!has_levels_) return LoopNest::Copy(shape, to, DenseView(shape, dtype));
    return {shape,
            {to, DenseView(shape, dtype), {{0, 0}, 1}},
            {dtype == DType::kInt8 ? Centre<int8_t> : Centre<uint8_t>}};
  }

  Tensor Pack(const Tensor& w, const Tensor& zeros) const {
    Tensor packed =
        Tensor::Zeros(DType::kFloat32, {groups_ * PackedSize(taps_ * pairs_, outputs_)});
    const auto pack = w.dtype() == DType::kInt8    ? &PairedProduct::PackPanel<int8_t>
                      : w.dtype() == DType::kUInt8 ? &PairedProduct::PackPanel<uint8_t>
                                                   : &PairedProduct::PackPanel<int16_t>;
    const int64_t panel_size = taps_ * pairs_ * PanelWidth();
    ParallelFor(threads_, packed.size() / panel_size, panel_size, [&](int64_t first, int64_t end) {
      for (int64_t panel = first; panel < end; ++panel) {
        (this->*pack)(w, zeros, panel,
                      reinterpret_cast<int16_t*>(packed.mutable_bytes()) + 2 * panel * panel_size);
      }
    });
    return packed;
  }

  // `panel` counts across the groups. A bfloat16 is moved as an int16 whose zero point is 0.
  template <typename T>
  void PackPanel(const Tensor& w, const Tensor& zeros, int64_t panel, int16_t* to) const {
    const int64_t width = PanelWidth(), panels = (outputs_ + width - 1) / width;
    const int64_t column = panel % panels * width;
    const int64_t output_step = conv_ ? inputs_ * taps_ : 1, input_step = conv_ ? taps_ : outputs_;
    for (int64_t lane = 0; lane < std::min(width, outputs_ - column); ++lane) {
      const int64_t output = panel / panels * outputs_ + column + lane;
      const int64_t zero = zeros.IntAt(zeros.size() == 1 ? 0 : output);
      const T* from = reinterpret_cast<const T*>(w.bytes()) + output * output_step;
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t i = 0; i < inputs_; ++i) {
          to[((tap * pairs_ + i / 2) * width + lane) * 2 + i % 2] =
              static_cast<int16_t>(from[i * input_step + tap] - zero);
        }
      }
    }
  }

  int threads_;
  bool has_levels_;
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

bool IsIntegerConv(const Node& node) {
  return node.Is("ConvInteger") || node.Is("tenon.QuantizedConv");
}

Kernel MakeIntegerProduct(const KernelRequest& request) {
  ScratchPlan scratch;
  const std::optional<Convolution> conv =
      IsIntegerConv(request.node) ? std::optional(ConvolutionOf(request)) : std::nullopt;
  const PairedProduct product(request, conv ? &*conv : nullptr, scratch);
  const int64_t channels = product.channels();
  const ScratchPlan::Part lists = scratch.Floats(2 * channels);
  const auto is_single = [&](size_t input) {
    return request.Has(input) && request.inputs[input].size() == 1;
  };
  const auto run = [=, one_scale = is_single(kScale),
                    one_shift = is_single(kShift)](const Buffers& buffers) {
    const auto by_channel = [&](size_t input, bool single) {
      if (!single) return buffers.In(input);
      float* list = lists.In(buffers) + (input - kScale) * channels;
      std::fill_n(list, channels, *buffers.In(input));
      return static_cast<const float*>(list);
    };
    product.Run(buffers, {.c = buffers.Out(),
                          .bias = by_channel(kShift, one_shift),
                          .scales = by_channel(kScale, one_scale)});
  };
  return Kernel::Running(run, scratch.byte_size());
}

Verdict SupportsIntegerProduct(const Node& node) {
  const Value *w = node.input(kWeights), *zero = node.input(kZero),
              *w_zero = node.input(kWeightZero);
  if (!w->constant() || (w_zero && !w_zero->constant()))
    return Verdict::No("its weights are not constant");
  if (IsIntegerConv(node) ? w->rank() > SlidingWindow::kMaxAxes + 2 : w->rank() != 2) {
    return Verdict::No(Format("its weights have rank {}", w->rank()));
  }
  if (zero && zero->type().ElementCount() != 1)
    return Verdict::No("x has more than one zero point");
  return true;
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

void AddIntegerProductKernels(KernelTable& table) {
  table["MatMulInteger"] =
      table["tenon.QuantizedMatMul"] = {MakeIntegerProduct, SupportsIntegerProduct};
  table["ConvInteger"] = table["tenon.QuantizedConv"] = {MakeIntegerProduct, SupportsIntegerProduct,
                                                         NeedsChannelsLast};
}

}  // namespace tenon::cpu
