// Operators whose results' sizes depend on the contents of a tensor.

#include "ops/tensor/families.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// The shape of `count` slices of operand 0 along the node's axis; without one, `count` elements.
std::optional<Dims> SelectionShape(const TypeContext& context, const Dim& count) {
  const Type& input = TensorOperand(context, 0);
  if (!context.node().FindAttr("axis")) return Dims{count};
  std::optional<Dims> shape = input.shape;
  if (shape) (*shape)[NormalizeAxis(context.node().Int("axis"), input.rank())] = count;
  return shape;
}

void CompressTypes(TypeContext& context) {
  const Type& condition = TensorOperand(context, 1);
  if (!Compatible(condition, Type::OfTensor(DType::kBool, Dims(1)))) {
    throw InvalidArgument("the condition must be a list of bool, not {}", ToString(condition));
  }
  Dim count;
  if (const std::optional<Ints> keep = context.Numbers(1)) {
    // As in ONNX Runtime, flags past the last slice are ignored.
    const Type& input = context.In(0);
    const Attribute* axis = context.node().FindAttr("axis");
    const Dim slices = axis ? input.dim(axis->AsInt()) : input.ElementCount();
    count = 0;
    for (int64_t i = 0; i < std::ssize(*keep); ++i) {
      if ((*keep)[i] == 0 || slices.UpperBound() <= i) continue;
      count = ProvablyLess(i, slices) ? count + 1 : Dim();
    }
  }
  context.SetTensor(0, context.In(0).dtype, SelectionShape(context, count));
}

void NonZeroTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  context.SetTensor(0, DType::kInt64, Dims{input.HasRank() ? Max(input.rank(), 1) : Dim(), Dim()});
}

// A scalar has no coordinates in the standard, and one in ONNX Runtime.
bool NonZeroDispute(const Node& node, Type& result) {
  if (node.input(0)->rank() != 0) return false;
  result.shape = Dims(2);
  return true;
}

void UniqueTypes(TypeContext& context) {
  const Type& input = context.In(0);
  const Attribute* axis = context.node().FindAttr("axis");
  context.SetTensor(0, input.dtype, SelectionShape(context, Dim()));
  context.SetTensor(1, DType::kInt64, Dims(1));
  context.SetTensor(2, DType::kInt64, Dims{axis ? input.dim(axis->AsInt()) : input.ElementCount()});
  context.SetTensor(3, DType::kInt64, Dims(1));
}

}  // namespace

void AddSelectingOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("Compress").Since(9).Inputs(2).OptionalAttr("axis", Kind::kInt).Types(CompressTypes);
  ops.Add("NonZero").Since(9).Types(NonZeroTypes).Disputes(NonZeroDispute);
  ops.Add("Unique")
      .Since(11)
      .Outputs(1, 4)
      .OptionalAttr("axis", Kind::kInt)
      .Attr("sorted", 1)
      .Types(UniqueTypes);
}

}  // namespace tenon
