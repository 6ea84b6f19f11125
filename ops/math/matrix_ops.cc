#include <algorithm>
#include <utility>

#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

Dims BatchShape(const Dims& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(2, std::ssize(shape))};
}

// As in NumPy: a vector is a row on the left and a column on the right, and that axis is dropped.
std::optional<Dims> ProductShape(const Type& a, const Type& b) {
  if (a.rank() == 0 || b.rank() == 0) throw InvalidArgument("a matrix product takes no scalars");
  if (!a.HasRank() || !b.HasRank()) return std::nullopt;
  MergeDims(a.dim(-1), b.dim(b.rank() == 1 ? 0 : -2), "the inner sizes");
  std::optional<Dims> shape = BroadcastShapes(BatchShape(*a.shape), BatchShape(*b.shape));
  if (a.rank() > 1) shape->push_back(a.dim(-2));
  if (b.rank() > 1) shape->push_back(b.dim(-1));
  return shape;
}

void MatMulTypes(TypeContext& context) {
  const DType dtype = SharedDType(context, kNumbers);
  context.SetTensor(0, dtype, ProductShape(context.In(0), context.In(1)));
}

void GemmTypes(TypeContext& context) {
  const DType dtype = SharedDType(context, kNumbers);
  // ONNX Runtime takes a vector for a row, which is what a Squeeze leaves of a batch of one.
  const Type& left = context.In(0);
  Dims a = left.rank() == 1 ? Dims{1, left.dim(0)} : ShapeOfRank(left, 2, "A");
  Dims b = ShapeOfRank(context.In(1), 2, "B");
  if (context.node().Int("transA") != 0) std::swap(a[0], a[1]);
  if (context.node().Int("transB") != 0) std::swap(b[0], b[1]);
  MergeDims(a[1], b[0], "the inner sizes");
  const Dims shape = {a[0], b[1]};
  if (context.Has(2)) ExpectBroadcastsTo(context.In(2).shape, shape, "C");
  context.SetTensor(0, dtype, shape);
}

void DetTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kFloats);
  if (!x.HasRank()) return context.SetTensor(0, x.dtype, std::nullopt);
  if (x.rank() < 2) throw InvalidArgument("the operand must hold matrices, but is {}", ToString(x));
  MergeDims(x.dim(-2), x.dim(-1), "the sides of a square matrix");
  context.SetTensor(0, x.dtype, BatchShape(*x.shape));
}

enum class Side : std::uint8_t { kLeft, kRight };

// A scale or zero point has one value, or one for each row of a left factor or each column of a
// right one. It cannot vary along the axis that is summed.
void ExpectParameter(const Type& parameter, const Type& factor, Side side, const char* what) {
  if (!parameter.HasRank() || !factor.HasRank()) return;
  if (!ProvablyDifferent(parameter.ElementCount(), 1)) return;
  Dims shape = *parameter.shape;
  if (shape.size() == 1 && side == Side::kLeft) shape.emplace_back(1);
  Dims allowed = factor.rank() < 2 ? Dims{1, 1} : *factor.shape;
  allowed[allowed.size() - (side == Side::kLeft ? 1 : 2)] = 1;
  ExpectBroadcastsTo(shape, allowed, what);
}

void ExpectQuantizedFactor(const TypeContext& context, size_t input, size_t zero_point, Side side) {
  const Type& factor = TensorOperand(context, input, kIntegers);
  if (IsInteger(factor.dtype) && BitWidth(factor.dtype) != 8) {
    throw InvalidArgument("operand {} must have 8-bit elements, but is {}", input,
                          ToString(factor));
  }
  if (!context.Has(zero_point)) return;
  CommonDType(context, {input, zero_point});
  ExpectParameter(context.In(zero_point), factor, side, "a zero point");
}

void MatMulIntegerTypes(TypeContext& context) {
  ExpectQuantizedFactor(context, 0, 2, Side::kLeft);
  ExpectQuantizedFactor(context, 1, 3, Side::kRight);
  context.SetTensor(0, DType::kInt32, ProductShape(context.In(0), context.In(1)));
}

void QLinearMatMulTypes(TypeContext& context) {
  ExpectQuantizedFactor(context, 0, 2, Side::kLeft);
  ExpectQuantizedFactor(context, 3, 5, Side::kRight);
  ExpectParameter(TensorOperand(context, 1, kFloats), context.In(0), Side::kLeft, "a_scale");
  ExpectParameter(TensorOperand(context, 4, kFloats), context.In(3), Side::kRight, "b_scale");
  ExpectScalar(context, 6, kFloats, "y_scale");
  ExpectScalar(context, 7, kIntegers, "y_zero_point");
  context.SetTensor(0, context.In(7).dtype, ProductShape(context.In(0), context.In(3)));
}

}  // namespace

void AddMatrixOps(OpRegistry& ops) {
  ops.Add("MatMul").Inputs(2).Types(MatMulTypes);
  ops.Add("Gemm")
      .Inputs(2, 3)
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Types(GemmTypes)
      .Disputes([](const Node& node, Type& /*result*/) { return node.input(0)->rank() == 1; });
  ops.Add("Det").Since(11).Types(DetTypes);
  ops.Add("MatMulInteger").Since(10).Inputs(2, 4).Types(MatMulIntegerTypes);
  ops.Add("QLinearMatMul").Since(10).Inputs(8).Types(QLinearMatMulTypes);
}

}  // namespace tenon::math
