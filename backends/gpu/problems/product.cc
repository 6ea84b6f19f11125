#include "backends/gpu/problems/product.h"

#include <algorithm>

#include "eval/indexing.h"

namespace tenon {
namespace {

constexpr size_t kBias = 2, kResidual = 3;

ProductProblem RowMajor(const KernelRequest& request, int64_t rows, int64_t columns,
                        int64_t depth) {
  return {.dtype = request.inputs[0].dtype,
          .rows = rows,
          .columns = columns,
          .depth = depth,
          .a = {0, depth, 1},
          .b = {1, columns, 1}};
}

ProductProblem ReadGemm(const KernelRequest& request) {
  const Node& node = request.node;
  const Ints& y = request.outputs[0].shape;
  ProductProblem product = RowMajor(request, y[0], y[1], request.inputs[0].size() / y[0]);
  if (node.Int("transA") != 0) product.a = {0, 1, product.rows};
  if (node.Int("transB") != 0) product.b = {1, 1, product.depth};
  product.alpha = node.Float("alpha");
  if (request.Has(kBias) && node.Float("beta") != 0) {
    const Ints strides = BroadcastStrides(request.inputs[kBias].shape, y);
    product.bias = {kBias, strides[0], strides[1]};
    product.beta = node.Float("beta");
  }
  return product;
}

Ints BatchStrides(const Ints& operand, const Ints& batch, int64_t matrix_size) {
  const Ints own(operand.begin(), operand.end() - std::min<int64_t>(std::ssize(operand), 2));
  Ints strides = BroadcastStrides(own, batch);
  for (int64_t& stride : strides) stride *= matrix_size;
  return strides;
}

ProductProblem ReadMatMul(const KernelRequest& request) {
  const TensorSpec &a = request.inputs[0], &b = request.inputs[1], &y = request.outputs[0];
  const int64_t depth = a.shape.back(), columns = b.rank() == 1 ? 1 : b.shape.back();
  if (b.size() == depth * columns) return RowMajor(request, y.size() / columns, columns, depth);

  const int64_t rows = a.rank() == 1 ? 1 : a.shape[a.rank() - 2];
  ProductProblem product = RowMajor(request, rows, columns, depth);
  const Ints batch(y.shape.begin(), y.shape.end() - (a.rank() == 1 ? 1 : 2));
  const Ints a_strides = BatchStrides(a.shape, batch, rows * depth);
  const Ints b_strides = BatchStrides(b.shape, batch, depth * columns);
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    if (batch[axis] == 1) continue;
    const bool merges = !product.batch.empty() &&
                        product.a.batch_strides.back() == a_strides[axis] * batch[axis] &&
                        product.b.batch_strides.back() == b_strides[axis] * batch[axis];
    if (!merges) {
      product.batch.push_back(1);
      product.a.batch_strides.emplace_back();
      product.b.batch_strides.emplace_back();
    }
    product.batch.back() *= batch[axis];
    product.a.batch_strides.back() = a_strides[axis];
    product.b.batch_strides.back() = b_strides[axis];
  }
  return product;
}

}  // namespace

ProductProblem ReadProduct(const KernelRequest& request) {
  if (request.node.Is("Gemm")) return ReadGemm(request);
  ProductProblem product = ReadMatMul(request);
  if (request.node.Is("MatMul")) return product;
  if (request.Has(kBias)) product.bias = {kBias, 0, 1};
  if (request.Has(kResidual)) product.residual = kResidual;
  product.activation = FusedActivation(request.node);
  return product;
}

}  // namespace tenon
