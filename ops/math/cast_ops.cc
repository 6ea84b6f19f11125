#include <utility>

#include "ops/graph_builder.h"
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "ops/math/symbolic_values.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

void SetConverted(TypeContext& context, DType to) {
  if (to == DType::kFloat8E8M0)
    ExpectOneOf(context.node(), "round_mode", {"up", "down", "nearest"});
  const Type& x = TensorOperand(context, 0, kAnyDType);
  context.SetTensor(0, to, x.shape);
  std::optional<Dims> values = ValuesOf(context, 0, x.shape);
  if (!values) return;
  if (to == DType::kBool) {
    for (Dim& value : *values) value = IsNonZero(value);
  }
  SetValues(context, to, std::move(*values));
}

void CastTypes(TypeContext& context) {
  SetConverted(context, DTypeAttribute(context.node(), "to", kAnyDType));
}

void CastLikeTypes(TypeContext& context) {
  SetConverted(context, TensorOperand(context, 1, kAnyDType).dtype);
}

void BitCastTypes(TypeContext& context) {
  const Type& x = TensorOperand(context, 0, kAnyDType);
  const DType to = DTypeAttribute(context.node(), "to", kAnyDType);
  if (to == DType::kString || (x.dtype != DType::kUnknown && BitWidth(x.dtype) != BitWidth(to))) {
    throw InvalidArgument("{} and {} must have one fixed width", ToString(x.dtype), ToString(to));
  }
  context.SetTensor(0, to, x.shape);
}

// The standard takes ties to even, and ONNX Runtime away from zero.
bool RoundsToNarrowInteger(const Node& node, Type& /*result*/) {
  const DType from = node.input(0)->dtype(), to = node.output()->dtype();
  return (IsFloat(from) || IsNarrowFloat(from)) && IsNarrow(to) && !IsNarrowFloat(to);
}

Values DecomposeCastLike(GraphBuilder& builder, const Node& node) {
  const DType to = node.input(1)->dtype();
  if (to == DType::kUnknown) {
    throw Unimplemented("the element type of {} is not known", Describe(*node.input(1)));
  }
  return {builder.Emit("Cast", {node.input(0)}, node.attributes().With({{"to", to}}))};
}

}  // namespace

void AddCastOps(OpRegistry& ops) {
  const auto converting = [&](const char* name) -> OpDef& {
    return ops.Add(name).Attr("saturate", 1).Attr("round_mode", "up");
  };
  converting("Cast")
      .RequiredAttr("to", Attribute::Kind::kInt)
      .With(Trait::kElementwise)
      .Types(CastTypes)
      .Disputes(RoundsToNarrowInteger);
  // Not elementwise: the second operand lends its element type, and is not broadcast.
  converting("CastLike")
      .Since(15)
      .Inputs(2)
      .Types(CastLikeTypes)
      .Decomposes(DecomposeCastLike)
      .Disputes(RoundsToNarrowInteger);
  ops.Add("BitCast")
      .Since(26)
      .RequiredAttr("to", Attribute::Kind::kInt)
      .With(Trait::kElementwise)
      .Types(BitCastTypes);
}

}  // namespace tenon::math
