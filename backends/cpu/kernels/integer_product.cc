// Convolutions and matrix products of 8-bit levels and constant weights.

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <span>

#include "backends/cpu/kernels/integer_layer.h"
#include "backends/cpu/kernels/integer_windows.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/patches.h"
#include "backends/cpu/kernels/sliding_window.h"
#include "ops/fused/quantized_product.h"
#include "runtime/lowering/layout.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

using quantized_product::kResidual, quantized_product::kWeights, quantized_product::kWeightZero,
    quantized_product::kZero;

// A matrix product is a convolution whose window has no axes.
struct Layer {
  // As it lies in memory.
  Ints image;
  Window window = {};
  int64_t groups = 1;
  // Channels per group.
  int64_t inputs = 0;
  int64_t outputs = 0;
  // Within the weights. Taps are neighbours.
  int64_t input_step = 0;
  int64_t output_step = 0;
  // See IntegerWeights::Shape.
  int64_t merged = 1;
};

class IntegerProductKernel {
 public:
  IntegerProductKernel(const KernelRequest& request, const Layer& layer, WordFormat format)
      : threads_(request.threads),
        groups_(layer.groups),
        outputs_(layer.outputs),
        level_bytes_(format == WordFormat::kPairs ? 2 : 1),
        tap_bytes_(layer.inputs * level_bytes_),
        patches_(threads_, InBytes(layer.image), layer.window, tap_bytes_, 1, scratch_),
        run_bytes_(ElementCount(layer.window.kernel) * tap_bytes_ /
                   std::ssize(patches_.run_offsets())),
        // A run's last word may reach past it, onto bytes whose weights are 0. So the image needs
        // some after its end, which only scratch space is sure to have.
        input_(request, level_bytes_ == 2, run_bytes_ % kWordBytes != 0 && !patches_.pads(),
               scratch_),
        weights_(request,
                 {format, groups_, outputs_, layer.output_step, Terms(layer), layer.merged}),
        output_(request, groups_ * outputs_) {
    scratch_.Bytes(kWordBytes);
    for (const int64_t run : patches_.run_offsets()) {
      for (int64_t at = 0; at < run_bytes_; at += kWordBytes) word_offsets_.push_back(run + at);
    }
  }

  size_t scratch_bytes() const { return scratch_.byte_size(); }

  void operator()(const Buffers& buffers) const {
    const auto [levels, zero] = input_.Get(buffers);
    const IntegerProduct whole = {.a = patches_.Padded(buffers, levels, zero),
                                  .word_offsets = word_offsets_,
                                  .a_zero_point = zero};
    const IntegerEpilogue epilogue = output_.Get(buffers);
    const int64_t rows = patches_.count(), width = weights_.strip_width();
    const int64_t strips = llvm::divideCeilSigned(outputs_, width);
    // Of 16 sums, in elements touched.
    const int64_t cost = std::ssize(word_offsets_) / 2 + 4;
    // A thread reads the whole of one factor, which had better be the smaller.
    const bool strips_divide = groups_ * strips % threads_ == 0 || groups_ * strips > 4 * threads_;
    if (rows > outputs_ || (!strips_divide && rows >= kRowUnit * threads_)) {
      return ParallelInPieces(threads_, rows, groups_ * (outputs_ / 16 + 1) * cost, 2 * kRowUnit,
                              [&](int64_t first, int64_t end) {
                                Run(whole, epilogue, {first, end}, {0, groups_ * strips});
                              });
    }
    ParallelInPieces(
        threads_, groups_ * strips, (rows + 4) * (width / 16 + 1) * cost, 1,
        [&](int64_t first, int64_t end) { Run(whole, epilogue, {0, rows}, {first, end}); });
  }

 private:
  static constexpr int64_t kWordBytes = sizeof(int32_t);
  // A whole number of any tiles.
  static constexpr int64_t kRowUnit = 24;

  struct Range {
    int64_t first;
    int64_t end;
  };

  Ints InBytes(Ints image) const {
    image.back() *= level_bytes_;
    return image;
  }

  Ints Terms(const Layer& layer) const {
    const int64_t run_length = run_bytes_ / level_bytes_;
    Ints terms;
    for (int64_t tap = 0, count = 0; tap < ElementCount(layer.window.kernel); ++tap) {
      for (int64_t i = 0; i < layer.inputs; ++i) terms.push_back(i * layer.input_step + tap);
      count += layer.inputs;
      if (count % run_length == 0)
        terms.resize(llvm::alignTo(terms.size(), kWordBytes / level_bytes_), -1);
    }
    return terms;
  }

  // Strips are counted across the groups.
  void Run(IntegerProduct product, const IntegerEpilogue& epilogue, Range rows,
           Range strips) const {
    // A block of rows stays in the second-level cache while the strips go by.
    constexpr int64_t kBlockBytes = 384 << 10;
    const int64_t most =
        std::clamp(kBlockBytes / (groups_ * tap_bytes_), 2 * kRowUnit, kMostIntegerRows);
    const int64_t count = rows.end - rows.first, width = weights_.strip_width();
    const int64_t block =
        llvm::alignTo(llvm::divideCeilSigned(count, llvm::divideCeilSigned(count, most)), kRowUnit);
    const int64_t per_group = llvm::divideCeilSigned(outputs_, width);
    const uint8_t* image = product.a;
    int64_t offsets[kMostIntegerRows];
    Grid starts = patches_.starts();
    for (starts.first = rows.first; starts.first < rows.end; starts.first += block) {
      const std::span listed(offsets, std::min(block, rows.end - starts.first));
      ListOffsets(starts, listed);
      product.row_offsets = listed;
      product.first_row = starts.first;
      for (int64_t group = strips.first / per_group; group * per_group < strips.end; ++group) {
        const int64_t before = group * per_group;
        product.a = image + group * tap_bytes_;
        weights_.Select(group, std::max<int64_t>(strips.first - before, 0) * width,
                        std::min((strips.end - before) * width, outputs_), product);
        Multiply(product, epilogue);
      }
    }
  }

  int threads_;
  int64_t groups_;
  int64_t outputs_;
  int64_t level_bytes_;
  int64_t tap_bytes_;
  ScratchPlan scratch_;
  Patches patches_;
  int64_t run_bytes_;
  IntegerInput input_;
  IntegerWeights weights_;
  IntegerOutput output_;
  Ints word_offsets_;
};

bool IsConv(const Node& node) {
  return node.Is("ConvInteger") || node.Is(quantized_product::kConv);
}

Kernel ChooseKernel(const KernelRequest& request) {
  const auto product = [&](const Layer& layer) {
    const IntegerProductKernel kernel(request, layer, FastestWordFormat());
    return Kernel::Running(kernel, kernel.scratch_bytes());
  };
  if (!IsConv(request.node)) {
    const int64_t inputs = request.inputs[kWeights].shape[0],
                  outputs = request.inputs[kWeights].shape[1];
    return product({.image = {request.inputs[0].size() / inputs, inputs},
                    .inputs = inputs,
                    .outputs = outputs,
                    .input_step = outputs,
                    .output_step = 1});
  }
  const Convolution conv = ConvolutionOf(request);
  if (conv.groups > 1 && conv.inputs == 1 && conv.outputs == 1) return IntegerDepthwiseConv(conv);
  // Narrow groups share a vector. That takes no more products than leaving its lanes idle.
  int64_t merged = std::max<int64_t>(PanelWidth() / conv.outputs, 1);
  while (conv.groups % merged != 0) --merged;
  return product({.image = PhysicalShape(conv.x.shape, Layout::kChannelsLast),
                  .window = conv.window,
                  .groups = conv.groups / merged,
                  .inputs = conv.inputs * merged,
                  .outputs = conv.outputs * merged,
                  .input_step = conv.taps,
                  .output_step = conv.inputs * merged * conv.taps,
                  .merged = merged});
}

Kernel MakeIntegerProduct(const KernelRequest& request) {
  Kernel kernel = ChooseKernel(request);
  // A row shorter than a vector is stored under a mask, which a load of the next would wait for.
  const TensorSpec& y = request.outputs[0];
  const int64_t channels = IsConv(request.node) ? y.shape[1] : y.shape.back();
  if (request.Has(kResidual) && request.inputs[kResidual].dtype == y.dtype &&
      channels >= 4 * PanelWidth())
    kernel.may_overwrite = {kResidual};
  return kernel;
}

Verdict SupportsIntegerProduct(const Node& node) {
  const Value *w = node.input(kWeights), *zero = node.input(kZero),
              *w_zero = node.input(kWeightZero);
  if (!w->constant() || (w_zero && !w_zero->constant()))
    return Verdict::No("its weights are not constant");
  if (IsConv(node) ? w->rank() > SlidingWindow::kMaxAxes + 2 : w->rank() != 2) {
    return Verdict::No(Format("its weights have rank {}", w->rank()));
  }
  if (zero && zero->type().ElementCount() != 1)
    return Verdict::No("x has more than one zero point");
  return true;
}

Convention ConvConvention(const Node& node, Layout wish) {
  Convention convention = NeedsChannelsLast(node, wish);
  convention.input_layouts.resize(kResidual, Layout::kPlain);
  convention.input_layouts.push_back(Layout::kChannelsLast);
  return convention;
}

}  // namespace

void AddIntegerProductKernels(KernelTable& table) {
  table["MatMulInteger"] =
      table[quantized_product::kMatMul] = {MakeIntegerProduct, SupportsIntegerProduct};
  table["ConvInteger"] = table[quantized_product::kConv] = {MakeIntegerProduct,
                                                            SupportsIntegerProduct, ConvConvention};
}

}  // namespace tenon::cpu
