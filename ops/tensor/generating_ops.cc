// Operators that make a tensor in a regular pattern.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/tensor/families.h"
#include "ops/tensor/operand_view.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Dim FloatRangeLength(const TypeContext& context) {
  if (!context.Constant(0) || !context.Constant(1) || !context.Constant(2)) return {};
  const double start = context.Constant(0)->DoubleAt(0);
  const double limit = context.Constant(1)->DoubleAt(0);
  const double delta = context.Constant(2)->DoubleAt(0);
  const double length = std::ceil((limit - start) / delta);
  if (delta == 0 || !(length < 0x1p63)) {
    throw InvalidArgument("the range from {} to {} in steps of {} has no end", start, limit, delta);
  }
  return static_cast<int64_t>(std::max(length, 0.0));
}

void RangeTypes(TypeContext& context) {
  const DType dtype = CommonDType(context, {0, 1, 2});
  const Dim start = LoneElement(context, 0, "start");
  const Dim limit = LoneElement(context, 1, "limit");
  const Dim delta = LoneElement(context, 2, "delta");
  if (IsFloat(dtype)) return context.SetTensor(0, dtype, Dims{FloatRangeLength(context)});
  if (delta == 0) throw InvalidArgument("delta must not be 0");
  const Dims shape = {Max(CeilDiv(limit - start, delta), 0)};
  SetWithElements(context, 0, Type::OfTensor(dtype, shape),
                  [&](const Ints& position) { return start + delta * position[0]; });
}

void ConstantOfShapeTypes(TypeContext& context) {
  const Tensor& value = context.node().Attr("value").AsTensor();
  if (value.size() != 1) {
    throw InvalidArgument("value must have one element, not {}", value.size());
  }
  const std::optional<Dims> shape = OperandView(context).List(0, "the shape");
  if (shape) CheckNoNegativeSize(*shape, "the shape");
  SetWithElements(context, 0, Type::OfTensor(value.dtype(), shape),
                  [&](const Ints& /*position*/) { return Dim(value.IntAt(0)); });
}

void EyeLikeTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  const Attribute* dtype = context.node().FindAttr("dtype");
  context.SetTensor(0, dtype ? DTypeFromNumber(dtype->AsInt()) : input.dtype,
                    ShapeOfRank(input, 2, "the input"));
}

void OneHotTypes(TypeContext& context) {
  Dim depth = LoneElement(context, 1, "depth");
  if (const Tensor* constant = context.Constant(1)) depth = constant->IntAt(0);
  CheckNoNegativeSize({depth}, "depth");
  const Type& values = TensorOperand(context, 2);
  if (ProvablyDifferent(values.ElementCount(), 2)) {
    throw InvalidArgument("values must be [off, on], not {}", ToString(values));
  }
  const Type& indices = TensorOperand(context, 0);
  std::optional<Dims> shape = indices.shape;
  if (shape) {
    const int64_t axis = NormalizeAxis(context.node().Int("axis"), indices.rank() + 1);
    shape->insert(shape->begin() + axis, depth);
  }
  context.SetTensor(0, values.dtype, std::move(shape));
}

void TriluTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  if (input.HasRank() && input.rank() < 2) {
    throw InvalidArgument("the input must be matrices, not {}", ToString(input));
  }
  if (context.Has(1)) {
    IndexOperand(context, 1, "k");
    LoneElement(context, 1, "k");
  }
  context.SetTensor(0, input.dtype, input.shape);
}

}  // namespace

void AddGeneratingOps(OpRegistry& ops) {
  ops.Add("Range").Since(11).Inputs(3).Attr("stash_type", DType::kFloat32).Types(RangeTypes);
  ops.Add("ConstantOfShape")
      .Since(9)
      .Attr("value", Tensor::Zeros(DType::kFloat32, {1}))
      .Types(ConstantOfShapeTypes);
  ops.Add("EyeLike")
      .Since(9)
      .OptionalAttr("dtype", Attribute::Kind::kInt)
      .Attr("k", 0)
      .With(Trait::kReadsShapeOnly)
      .Types(EyeLikeTypes);
  ops.Add("OneHot").Since(9).Inputs(3).Attr("axis", -1).Types(OneHotTypes);
  ops.Add("Trilu").Since(14).Inputs(1, 2).Attr("upper", 1).Types(TriluTypes);
}

}  // namespace tenon
