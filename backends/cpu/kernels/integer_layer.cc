#include "backends/cpu/kernels/integer_layer.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>

#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/simd/gemm.h"
#include "ops/fused/quantization.h"
#include "ops/fused/quantized_product.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

using quantized_product::kBias, quantized_product::kResidual, quantized_product::kScale,
    quantized_product::kTable, quantized_product::kWeights, quantized_product::kWeightZero,
    quantized_product::kZero;

int64_t WholeVectors(int64_t columns) { return llvm::alignTo(columns, PanelWidth()); }

// Those of the weights as int8: of uint8 ones, less 128.
Ints WeightZeroPoints(const KernelRequest& request) {
  Ints zeros = request.Has(kWeightZero) ? request.inputs[kWeightZero].contents.ToInts() : Ints{0};
  if (request.inputs[kWeights].dtype == DType::kUInt8) {
    for (int64_t& zero : zeros) zero -= kSignBit;
  }
  return zeros;
}

// Filters of [inputs, taps] become [merged * inputs, taps]. Each run of `outputs` filters keeps its
// weights in the next of those blocks, and has its zero points in the others.
Tensor BlockDiagonal(const Tensor& w, const Ints& zeros, int64_t outputs, int64_t merged) {
  const int64_t size = w.size() / w.dim(0), offset = w.dtype() == DType::kUInt8 ? kSignBit : 0;
  Tensor wide = Tensor::Allocate(w.dtype(), {w.dim(0), merged * size});
  for (int64_t filter = 0; filter < w.dim(0); ++filter) {
    std::byte* to = wide.mutable_bytes() + filter * merged * size;
    std::fill_n(to, merged * size,
                static_cast<std::byte>(zeros[zeros.size() == 1 ? 0 : filter] + offset));
    std::copy_n(w.bytes() + filter * size, size, to + filter / outputs % merged * size);
  }
  return wide;
}

// Some columns of the weights. A byte is an int8 once it is flipped.
struct Columns {
  const uint8_t* weights;
  int64_t step;
  int64_t count;
  uint8_t flip;
};

// `strip` is all zeros, but for its zero points.
template <typename Term>
void PackStrip(const Columns& from, const Ints& terms, int32_t* strip) {
  constexpr int64_t kTerms = sizeof(int32_t) / sizeof(Term);
  const int64_t width = WholeVectors(from.count), count = from.count, step = from.step;
  const uint8_t flip = from.flip;
  int32_t* __restrict sums = strip;
  const int32_t* __restrict zeros = strip + width;
  for (int64_t t = 0; t < std::ssize(terms); ++t) {
    if (terms[t] < 0) continue;
    const uint8_t* __restrict weights = from.weights + terms[t];
    auto* __restrict words =
        reinterpret_cast<uint32_t*>(strip + (kStripHeadRows + t / kTerms) * width);
    const int64_t shift = t % kTerms * 8 * sizeof(Term);
    for (int64_t j = 0; j < count; ++j) {
      const int weight =
          static_cast<int8_t>(weights[j * step] ^ flip) - (kTerms == 2 ? zeros[j] : 0);
      words[j] |= uint32_t{static_cast<std::make_unsigned_t<Term>>(weight)} << shift;
      sums[j] = static_cast<int32_t>(static_cast<uint32_t>(sums[j]) + weight);
    }
  }
}

}  // namespace

std::optional<LevelMap> LevelMapOf(const Node& node, const std::string& tensor) {
  const std::optional<Quantization> found = FusedQuantization(node, tensor);
  return found ? std::optional(LevelMap{found->scale, found->zero_point}) : std::nullopt;
}

bool HasCentredWeights(const KernelRequest& request) {
  return std::ranges::all_of(WeightZeroPoints(request), [](int64_t zero) { return zero == 0; });
}

IntegerWeights::IntegerWeights(const KernelRequest& request, const Shape& shape)
    : format_(shape.format),
      columns_(shape.columns),
      strip_width_(StripWidth(columns_)),
      rows_(kStripHeadRows + std::ssize(shape.terms) / static_cast<int>(format_)),
      group_size_(rows_ * WholeVectors(columns_)),
      has_zero_points_(format_ == WordFormat::kQuads && !HasCentredWeights(request)),
      groups_(shape.groups) {
  const std::string name =
      Format("strips {} {} {} {} {}", static_cast<int>(format_), groups_, columns_,
             Tensor::OfInts(shape.terms).Hash(), Tensor::OfInts(WeightZeroPoints(request)).Hash());
  strips_ = request.Packed(kWeights, name, [&] { return Pack(request, shape); });
}

Tensor IntegerWeights::Pack(const KernelRequest& request, const Shape& shape) const {
  const Ints zeros = WeightZeroPoints(request);
  Tensor w = request.inputs[kWeights].contents;
  if (shape.merged > 1) w = BlockDiagonal(w, zeros, columns_ / shape.merged, shape.merged);
  const auto pack = format_ == WordFormat::kQuads ? PackStrip<int8_t> : PackStrip<int16_t>;
  Tensor packed = Tensor::Zeros(
      DType::kInt32, {groups_ * group_size_ + (has_zero_points_ ? rows_ * PanelWidth() : 0)});
  auto* words = packed.mutable_data<int32_t>();
  const int64_t strips = llvm::divideCeilSigned(columns_, strip_width_);
  ParallelFor(
      request.threads, groups_ * strips, 4 * rows_ * strip_width_, [&](int64_t first, int64_t end) {
        for (int64_t item = first; item < end; ++item) {
          const int64_t group = item / strips, column = item % strips * strip_width_;
          const int64_t channel = group * columns_ + column,
                        count = std::min(strip_width_, columns_ - column);
          int32_t* strip = words + group * group_size_ + column * rows_;
          for (int64_t j = 0, width = WholeVectors(count); j < count; ++j)
            strip[width + j] = static_cast<int32_t>(zeros[zeros.size() == 1 ? 0 : channel + j]);
          pack({reinterpret_cast<const uint8_t*>(w.bytes()) + channel * shape.column_step,
                shape.column_step, count, w.dtype() == DType::kUInt8 ? kSignBit : uint8_t{0}},
               shape.terms, strip);
        }
      });
  if (has_zero_points_) {
    static constexpr uint8_t kOne = 1;
    Ints terms = shape.terms;
    for (int64_t& term : terms) term = std::min<int64_t>(term, 0);
    pack({&kOne, 0, 1, 0}, terms, words + groups_ * group_size_);
  }
  return packed;
}

void IntegerWeights::Select(int64_t group, int64_t first, int64_t end,
                            IntegerProduct& product) const {
  const auto* words = strips_.data<int32_t>();
  product.format = format_;
  product.b = words + group * group_size_ + first * rows_;
  product.strip_width = strip_width_;
  product.columns = end - first;
  product.ones = has_zero_points_ ? words + groups_ * group_size_ : nullptr;
  product.first_column = group * columns_ + first;
}

IntegerInput::IntegerInput(const KernelRequest& request, bool widened, bool copied,
                           ScratchPlan& scratch)
    : threads_(request.threads),
      size_(request.inputs[0].size()),
      flip_(request.inputs[0].dtype == DType::kInt8 ? kSignBit : 0),
      widened_(widened) {
  if (widened || copied || flip_ != 0) copy_ = scratch.Bytes(size_ * (widened ? 2 : 1));
}

IntegerInput::Bound IntegerInput::Get(const Buffers& buffers) const {
  const auto *x = buffers.In<uint8_t>(0), *given = buffers.In<uint8_t>(kZero);
  const uint8_t zero = (given ? *given : 0) ^ flip_;
  if (!copy_) return {x, zero};
  auto* bytes = copy_->In<uint8_t>(buffers);
  ParallelFor(threads_, size_, 1, [&](int64_t first, int64_t end) {
    const auto convert = [=, flip = flip_]<typename T>(const uint8_t* from, T* __restrict to,
                                                       int less) {
      for (int64_t i = first; i < end; ++i) to[i] = static_cast<T>((from[i] ^ flip) - less);
    };
    widened_ ? convert(x, copy_->In<int16_t>(buffers), zero) : convert(x, bytes, 0);
  });
  return {bytes, widened_ ? uint8_t{0} : zero};
}

IntegerOutput::IntegerOutput(const KernelRequest& request, int64_t channels) {
  const auto list = [&](size_t input) -> IntegerEpilogue::List {
    return {.is_single = request.Has(input) && request.inputs[input].size() == 1};
  };
  epilogue_ = {.scales = list(kScale),
               .bias = list(kBias),
               .rounding = LevelMapOf(request.node, "sum"),
               .residual_map = LevelMapOf(request.node, "residual"),
               .activation = EpilogueOf(request.node),
               .result_map = LevelMapOf(request.node, "y"),
               .result_step = channels};
}

IntegerEpilogue IntegerOutput::Get(const Buffers& buffers) const {
  IntegerEpilogue epilogue = epilogue_;
  epilogue.scales.data = buffers.In(kScale);
  epilogue.bias.data = buffers.In(kBias);
  epilogue.residual = buffers.In<std::byte>(kResidual);
  epilogue.table = buffers.In<uint8_t>(kTable);
  epilogue.result = buffers.outputs[0];
  return epilogue;
}

}  // namespace tenon::cpu
