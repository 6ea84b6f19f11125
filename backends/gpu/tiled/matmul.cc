// MatMul, Gemm and tenon.FullyConnected.

#include "backends/gpu/problems/product.h"
#include "backends/gpu/tiled/tiled_kernels.h"
#include "backends/gpu/tiled/tiled_product.h"

namespace tenon::gpu {
namespace {

class MatMulWriter {
 public:
  MatMulWriter(const KernelRequest& request, const Epilogue& epilogue)
      : problem_(ReadProduct(request)),
        writer_("product", request),
        y_(request.outputs[0]),
        epilogue_(epilogue),
        batch_(ElementCount(problem_.batch)) {}

  KernelSource Tiled() {
    const auto left = [&](const Index& batch, const Index& row, const Index& depth) {
      return Read(problem_.a, batch, row, depth);
    };
    const auto right = [&](const Index& batch, const Index& column, const Index& depth) {
      return Read(problem_.b, batch, depth, column);
    };
    const auto factor = [&](const auto& read, int64_t outer, int64_t depth_stride) -> Factor {
      const bool along_depth = depth_stride == 1;
      return {read, outer, problem_.depth, along_depth,
              LanesFor(along_depth ? problem_.depth : outer)};
    };
    return WriteProduct(writer_, batch_, factor(left, problem_.rows, problem_.a.column_stride),
                        factor(right, problem_.columns, problem_.b.row_stride),
                        {std::bind_front(&MatMulWriter::Finish, this), /*along_rows=*/false,
                         LanesFor(problem_.columns)});
  }

  // A thread for each element. Unsigned sums wrap round without undefined behaviour.
  KernelSource OfIntegers() {
    const Grid grid = Grid::Covering(writer_, y_.size());
    Bounds bounds(writer_);
    const Index place = bounds.Inside(grid.item(), y_.size());
    const Indices at = Unflatten(place, {batch_, problem_.rows, problem_.columns});
    bounds.If([&] {
      writer_.Line("u64 sum = 0;");
      Loop(writer_, problem_.depth, 4, [&](const Index& depth) {
        const std::string a = Read(problem_.a, at[0], at[1], depth);
        writer_.Line("sum += (u64){} * (u64){};", a, Read(problem_.b, at[0], depth, at[2]));
      });
      epilogue_(writer_, Unflatten(place, y_.shape), writer_.Define(ValueType(y_.dtype), "sum"));
    });
    return grid.Finish(writer_);
  }

 private:
  std::string Read(const MatrixOperand& operand, const Index& batch, const Index& row,
                   const Index& column) {
    Index offset = row * operand.row_stride + column * operand.column_stride;
    const Indices at = Unflatten(batch, problem_.batch);
    for (size_t axis = 0; axis < operand.batch_strides.size(); ++axis) {
      offset = offset + at[axis] * operand.batch_strides[axis];
    }
    return writer_.Read(writer_.Input(operand.index), offset);
  }

  void Finish(const Index& batch, const Index& row, const Index& column, const std::string& sum) {
    const auto scaled = [](float factor, const std::string& value) {
      return factor == 1 ? value : Format("{} * {}", Literal(factor), value);
    };
    const Index place = Flatten({batch, row, column}, {batch_, problem_.rows, problem_.columns});
    std::string value = scaled(problem_.alpha, sum);
    if (problem_.bias) value += " + " + scaled(problem_.beta, Read(*problem_.bias, 0, row, column));
    if (problem_.residual) value += " + " + writer_.Read(writer_.Input(*problem_.residual), place);
    value = Activate(writer_, problem_.activation, writer_.Define("float", value));
    epilogue_(writer_, Unflatten(place, y_.shape), value);
  }

  ProductProblem problem_;
  KernelWriter writer_;
  const TensorSpec& y_;
  const Epilogue& epilogue_;
  int64_t batch_;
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
