// MatMul, Gemm and tenon.FullyConnected.

#include <algorithm>
#include <array>

#include "backends/gpu/problems/product.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiled_product.h"

namespace tenon::gpu {
namespace {

// An operand as a batch of row-major matrices, or of their transposes.
struct Matrices {
  size_t index;
  Sizes batch;
  Size rows;
  Size columns;
  bool transposed = false;

  Index Offset(const Indices& at_batch, const Index& row, const Index& column) const {
    return Flatten(BroadcastTo(batch, at_batch), batch) * (rows * columns) +
           (transposed ? column * rows + row : row * columns + column);
  }
};

Sizes AllButLast(const TensorSpec& spec, int64_t count) {
  const Sizes sizes = SizesOf(spec);
  return {sizes.begin(), sizes.end() - std::min(count, spec.rank())};
}

std::array<Matrices, 2> FactorsOf(const KernelRequest& request) {
  const TensorSpec &a = request.inputs[0], &b = request.inputs[1];
  const Sizes left = SizesOf(a), right = SizesOf(b);
  const bool a_transposed = request.node.IntOr("transA", 0) != 0;
  const bool b_transposed = request.node.IntOr("transB", 0) != 0;
  const Size& b_depth = b_transposed || b.rank() == 1 ? right.back() : right.end()[-2];
  const Size depth = b_depth.fixed() ? b_depth : a_transposed ? left[0] : left.back();
  const Size columns = b.rank() == 1 ? 1 : b_transposed ? right[0] : right.back();
  const Sizes b_batch = AllButLast(b, 2);
  // With one matrix b, all of a's leading axes are rows.
  if (b_batch.product() == 1) {
    return {{{0, {}, a_transposed ? left[1] : AllButLast(a, 1).product(), depth, a_transposed},
             {1, {}, depth, columns, b_transposed}}};
  }
  return {{{0, AllButLast(a, 2), a.rank() == 1 ? 1 : left.end()[-2], depth},
           {1, b_batch, depth, columns}}};
}

class MatMulWriter {
 public:
  MatMulWriter(const KernelRequest& request, const Epilogue& epilogue)
      : request_(request),
        problem_(ReadProduct(request)),
        factors_(FactorsOf(request)),
        writer_("product", request),
        y_(request.outputs[0]),
        epilogue_(epilogue),
        batch_(b().batch.empty() ? Sizes() : AllButLast(y_, request.inputs[0].rank() == 1 ? 1 : 2)),
        result_({batch_.product(), a().rows, b().columns}) {}

  KernelSource Tiled() {
    const auto left = [&](const Index& batch, const Index& row, const Index& depth) {
      return Read(a(), batch, row, depth);
    };
    const auto right = [&](const Index& batch, const Index& column, const Index& depth) {
      return Read(b(), batch, depth, column);
    };
    const auto factor = [&](const auto& read, const Size& outer, bool depth_last) -> Factor {
      const bool along_depth = depth_last || outer == 1;
      return {read, outer, a().columns, along_depth, LanesFor(along_depth ? a().columns : outer)};
    };
    return WriteProduct(writer_, result_[0], factor(left, a().rows, !a().transposed),
                        factor(right, b().columns, b().transposed),
                        {std::bind_front(&MatMulWriter::Finish, this), /*along_rows=*/false,
                         LanesFor(b().columns)});
  }

  // A thread for each element. Unsigned sums wrap round without undefined behaviour.
  KernelSource OfIntegers() {
    const Grid grid = Grid::Covering(writer_, result_.product());
    Bounds bounds(writer_);
    const Index place = bounds.Inside(grid.item(), result_.product());
    const Indices at = Unflatten(place, result_);
    bounds.If([&] {
      writer_.Line("u64 sum = 0;");
      Loop(writer_, a().columns, 4, [&](const Index& depth) {
        const std::string left = Read(a(), at[0], at[1], depth);
        writer_.Line("sum += (u64){} * (u64){};", left, Read(b(), at[0], depth, at[2]));
      });
      epilogue_(writer_, Unflatten(place, SizesOf(y_)), writer_.Define(ValueType(y_.dtype), "sum"));
    });
    return grid.Finish(writer_);
  }

 private:
  const Matrices& a() const { return factors_[0]; }
  const Matrices& b() const { return factors_[1]; }

  std::string Read(const Matrices& operand, const Index& batch, const Index& row,
                   const Index& column) {
    return writer_.Read(writer_.Input(operand.index),
                        operand.Offset(Unflatten(batch, batch_), row, column));
  }

  std::string ReadBias(const Index& row, const Index& column) {
    const size_t index = problem_.bias->index;
    const Sizes sizes = SizesOf(request_.inputs[index]);
    return writer_.Read(
        writer_.Input(index),
        request_.node.Is("Gemm") ? Flatten(BroadcastTo(sizes, {row, column}), sizes) : column);
  }

  void Finish(const Index& batch, const Index& row, const Index& column, const std::string& sum) {
    const auto scaled = [](float factor, const std::string& value) {
      return factor == 1 ? value : Format("{} * {}", Literal(factor), value);
    };
    const Index place = Flatten({batch, row, column}, result_);
    std::string value = scaled(problem_.alpha, sum);
    if (problem_.bias) value += " + " + scaled(problem_.beta, ReadBias(row, column));
    if (problem_.residual) value += " + " + writer_.Read(writer_.Input(*problem_.residual), place);
    value = Activate(writer_, problem_.activation, writer_.Define("float", value));
    epilogue_(writer_, Unflatten(place, SizesOf(y_)), value);
  }

  const KernelRequest& request_;
  ProductProblem problem_;
  std::array<Matrices, 2> factors_;
  KernelWriter writer_;
  const TensorSpec& y_;
  const Epilogue& epilogue_;
  Sizes batch_;
  // [matrices, rows, columns].
  Sizes result_;
};

GeneratedKernel GenerateProduct(const KernelRequest& request, const Epilogue& epilogue) {
  MatMulWriter writer(request, epilogue);
  return {{IsFloat(request.inputs[0].dtype) ? writer.Tiled() : writer.OfIntegers()}};
}

Verdict SupportsGemm(const Node& node) {
  if (IsInteger(node.output()->dtype())) return Verdict::No("it is a Gemm of integers");
  return OnDeviceTypes(node);
}

}  // namespace

void AddMatMulKernels(GeneratorTable& table) {
  table["MatMul"] =
      table["tenon.FullyConnected"] = {.generate = GenerateProduct, .takes_epilogue = true};
  table["Gemm"] = {.generate = GenerateProduct, .supports = SupportsGemm, .takes_epilogue = true};
}

}  // namespace tenon::gpu
