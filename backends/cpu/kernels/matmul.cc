// MatMul, Gemm and tenon.FullyConnected.

#include <algorithm>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/narrow_floats.h"
#include "backends/cpu/kernels/paired_products.h"
#include "backends/cpu/kernels/parallel.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/simd/pointwise.h"
#include "eval/indexing.h"
#include "rewrite/rewriter.h"
#include "support/make_error.h"

namespace tenon::cpu {
namespace {

constexpr const char* kPackedColumns = "packed_columns";
constexpr size_t kBias = 2, kResidual = 3;

// Operand 1 as a single matrix, packed if that will be repaid.
class RightMatrix {
 public:
  RightMatrix(const KernelRequest& request, const MatrixProduct& sizes, bool transposed,
              ScratchPlan& scratch)
      : depth_(sizes.depth),
        columns_(sizes.columns),
        comes_packed_(request.node.FindAttr(kPackedColumns)) {
    constexpr int64_t kLeastRowsToPackFor = 13;
    if (comes_packed_ || columns_ == 1) return;
    if (transposed || request.inputs[1].contents.defined() || sizes.rows >= kLeastRowsToPackFor) {
      packed_ = PackedMatrices(request, 1, 1, depth_, columns_, transposed, scratch);
    }
  }

  Panels Get(const Buffers& buffers) const {
    if (comes_packed_) return Panels::Packed(buffers.In(1), depth_);
    return packed_ ? Panels::Packed(packed_->Get(buffers), depth_)
                   : Panels::InPlace(buffers.In(1), columns_);
  }

 private:
  int64_t depth_;
  int64_t columns_;
  bool comes_packed_;
  std::optional<PackedOperand> packed_;
};

// Of row-major matrices, with no addresses yet.
MatrixProduct Sized(int64_t rows, int64_t columns, int64_t depth) {
  return {.rows = rows, .columns = columns, .depth = depth, .a_step = depth, .c_step = columns};
}

// On float32, with packed weights of 16 bits.
Kernel NarrowFullyConnected(const KernelRequest& request, const MatrixProduct& wide) {
  const BlockedProduct sizes = {.rows = wide.rows,
                                .columns = wide.columns,
                                .depth = wide.depth,
                                .b = {.bits = 0,
                                      .block_size = 1,
                                      .blocks = wide.depth,
                                      .scale_format = FormatOf(request.inputs[1].dtype)},
                                .activation = wide.activation};
  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    BlockedProduct product = sizes;
    product.a = buffers.In(0);
    product.b.scales = buffers.inputs[1];
    product.c = buffers.Out();
    product.bias = buffers.In(kBias);
    product.addend = buffers.In(kResidual);
    MultiplyInParallel(threads, product, buffers.scratch);
  };
  Kernel kernel = Kernel::Running(run, request.threads * sizes.scratch_bytes());
  if (request.Has(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

// All of operand 0's leading axes are rows.
Kernel MakeFullyConnected(const KernelRequest& request) {
  const TensorSpec& x = request.inputs[0];
  if (x.dtype == DType::kBFloat16) return BFloat16FullyConnected(request);
  const int64_t depth = x.shape.back(), rows = x.size() / depth;
  MatrixProduct sizes = Sized(rows, request.outputs[0].size() / rows, depth);
  sizes.activation = EpilogueOf(request.node);
  if (request.inputs[1].dtype != DType::kFloat32) return NarrowFullyConnected(request, sizes);
  ScratchPlan scratch;
  const RightMatrix b(request, sizes, /*transposed=*/false, scratch);
  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    MatrixProduct product = sizes;
    product.a = buffers.In(0);
    product.b = b.Get(buffers);
    product.c = buffers.Out();
    product.bias = buffers.In(kBias);
    product.addend = buffers.In(kResidual);
    MultiplyInParallel(threads, product);
  };
  Kernel kernel = Kernel::Running(run, scratch.byte_size());
  if (request.Has(kResidual)) kernel.may_overwrite = {kResidual};
  return kernel;
}

Verdict SupportsFullyConnected(const Node& node) {
  if (!node.FindAttr(kPackedColumns))
    return TakesBFloat16Pairs(node) ? Verdict(true) : OnFloat32(node);
  if (node.output()->dtype() != DType::kFloat32) return Verdict::No("it is not in float32");
  const Value& w = *node.input(1);
  const bool fits = BitWidth(w.dtype()) == 16
                        ? w.dim(-1) == BlockedMatrix::kPanelColumns
                        : w.dtype() == DType::kFloat32 && w.dim(-1) == PanelWidth();
  return fits ? Verdict(true) : Verdict::No("its weights are packed for another processor");
}

Tensor WidePanels(const Tensor& w, int threads) {
  const int64_t depth = w.dim(0), columns = w.dim(1), width = PanelWidth();
  Tensor panels = Tensor::Allocate(DType::kFloat32, {(columns + width - 1) / width, depth, width});
  PackMatrices(threads, w.data<float>(), 1, depth, columns, /*transposed=*/false,
               panels.mutable_data<float>());
  return panels;
}

Tensor NarrowPanels(const Tensor& w, int threads) {
  constexpr int64_t kWidth = BlockedMatrix::kPanelColumns;
  const int64_t depth = w.dim(0), columns = w.dim(1), whole = columns / kWidth;
  Tensor panels = Tensor::Zeros(w.dtype(), {(columns + kWidth - 1) / kWidth, depth, kWidth});
  const size_t width = ByteWidth(w.dtype());
  const auto copy = [&](int64_t first, int64_t count, int64_t lanes) {
    if (count * lanes == 0) return;
    LoopNest::Copy({count, depth, lanes},
                   {{depth * kWidth, kWidth, 1}, width, first * depth * kWidth},
                   {{kWidth, columns, 1}, width, first * kWidth})
        .Run(threads, panels.mutable_bytes(), {w.bytes()});
  };
  copy(0, whole, kWidth);
  copy(whole, 1, columns % kWidth);
  return panels;
}

// Weights that another node reads would not be freed.
void PackFullyConnected(Node& node, Rewriter& rewriter, int threads) {
  const Tensor* w = node.input(1)->constant();
  if (!w || w->dtype() != DType::kFloat32 || w->rank() != 2 || w->dim(0) == 0 || w->dim(1) < 2 ||
      node.input(1)->use_count() > 1) {
    return;
  }
  // Fewer weights stay in cache, and widening them would only cost time.
  constexpr int64_t kLeastNarrowWeights = 64 << 10;
  const int64_t columns = w->dim(1);
  const DType dtype = w->size() >= kLeastNarrowWeights ? NarrowestExactType(*w) : DType::kFloat32;
  Tensor panels = dtype == DType::kFloat32 ? WidePanels(*w, threads)
                                           : NarrowPanels(Narrowed(*w, dtype), threads);
  rewriter.Replace(node, [&] {
    Values inputs = node.inputs();
    inputs[1] = rewriter.Constant(std::move(panels), inputs[1]->name());
    return rewriter.Clone(node, inputs, {{kPackedColumns, columns}}).outputs();
  });
}

// For each matrix of the result, the number of the matrix of `operand` that it is made from.
Ints MatrixNumbers(const Ints& operand, const Ints& batch) {
  const Ints own(operand.begin(), operand.end() - std::min<int64_t>(std::ssize(operand), 2));
  const Ints strides = BroadcastStrides(own, batch);
  Ints numbers, position(batch.size());
  do {
    numbers.push_back(OffsetOf(position, strides));
  } while (NextIndex(position, batch));
  return numbers;
}

Kernel MakeMatMul(const KernelRequest& request) {
  const TensorSpec &a = request.inputs[0], &b = request.inputs[1], &y = request.outputs[0];
  const int64_t depth = a.shape.back(), columns = b.rank() == 1 ? 1 : b.shape.back();
  if (b.size() == depth * columns) return MakeFullyConnected(request);

  const MatrixProduct sizes = Sized(a.rank() == 1 ? 1 : a.shape[a.rank() - 2], columns, depth);
  const Ints batch(y.shape.begin(), y.shape.end() - (a.rank() == 1 ? 1 : 2));
  const Ints a_numbers = MatrixNumbers(a.shape, batch), b_numbers = MatrixNumbers(b.shape, batch);
  // A thread packs each right factor for itself, so that it is still in cache when it is used.
  constexpr int64_t kLeastRowsToPackFor = 25;
  const bool packs = sizes.rows >= kLeastRowsToPackFor && columns > 2 * PanelWidth();
  const int64_t packed_size = packs ? PackedSize(depth, columns) : 0;
  const int threads = request.threads;
  const bool shares_products = std::ssize(a_numbers) < threads;

  const auto run = [=](const Buffers& buffers) {
    const auto multiply = [&](int64_t first, int64_t end) {
      float* packed = buffers.Scratch() + PartNumber() * packed_size;
      for (int64_t item = first; item < end; ++item) {
        const float* right = buffers.In(1) + b_numbers[item] * depth * columns;
        if (packs) PackPanels(right, depth, columns, columns, 1, packed);
        MatrixProduct product = sizes;
        product.a = buffers.In(0) + a_numbers[item] * sizes.rows * depth;
        product.b = packs ? Panels::Packed(packed, depth) : Panels::InPlace(right, columns);
        product.c = buffers.Out() + item * sizes.rows * columns;
        shares_products ? MultiplyInParallel(threads, product) : Multiply(product);
      }
    };
    ParallelFor(shares_products ? 1 : threads, std::ssize(a_numbers),
                (sizes.rows + 2) * depth * columns / 8, multiply);
  };
  return Kernel::Running(run, threads * packed_size * sizeof(float));
}

Kernel MakeGemm(const KernelRequest& request) {
  const TensorSpec &a = request.inputs[0], &y = request.outputs[0];
  const MatrixProduct sizes = Sized(y.shape[0], y.shape[1], a.size() / y.shape[0]);
  const float alpha = request.node.Float("alpha"), beta = request.node.Float("beta");
  ScratchPlan scratch;
  const RightMatrix b(request, sizes, request.node.Int("transB") != 0, scratch);

  std::optional<LoopNest> transpose_a;
  if (request.node.Int("transA") != 0 && a.rank() == 2)
    transpose_a = Transposition(a.shape, {1, 0}, a.dtype);
  const ScratchPlan::Part transposed_a = scratch.Floats(transpose_a ? a.size() : 0);

  // A plain bias joins the product. Anything else takes a pass of its own.
  const bool adds = request.Has(2) && beta != 0;
  const bool has_bias = adds && alpha == 1 && beta == 1 && request.inputs[2].rank() > 0 &&
                        request.inputs[2].size() == sizes.columns &&
                        request.inputs[2].shape.back() == sizes.columns;
  const TensorSpec scalar = {DType::kFloat32};
  const LoopNest scale = Broadcasting(y, {y, scalar}, {FloatRoutine("Mul")});
  const LoopNest add =
      Broadcasting(y, {adds ? request.inputs[2] : scalar, scalar, y}, {FloatRoutine("MulAdd")});

  const auto run = [=, threads = request.threads](const Buffers& buffers) {
    MatrixProduct product = sizes;
    if (transpose_a) transpose_a->Run(threads, transposed_a.In(buffers), {buffers.In(0)});
    product.a = transpose_a ? transposed_a.In(buffers) : buffers.In(0);
    product.b = b.Get(buffers);
    product.c = buffers.Out();
    product.bias = has_bias ? buffers.In(2) : nullptr;
    MultiplyInParallel(threads, product);
    if (alpha != 1) scale.Run(threads, product.c, {product.c, &alpha});
    if (adds && !has_bias) add.Run(threads, product.c, {buffers.In(2), &beta, product.c});
  };
  return Kernel::Running(run, scratch.byte_size());
}

}  // namespace

void AddMatMulKernels(KernelTable& table) {
  table["MatMul"] = {MakeMatMul};
  table["Gemm"] = {MakeGemm};
  table["tenon.FullyConnected"] = {.make = MakeFullyConnected,
                                   .supports = SupportsFullyConnected,
                                   .pack_weights = PackFullyConnected};
}

}  // namespace tenon::cpu
