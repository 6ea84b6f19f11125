// Operators that read or change a shape, and move no element.
#include <algorithm>
#include <utility>

#include "ops/tensor/families.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void SetReshaped(TypeContext& context, std::optional<Dims> shape) {
  const Type& input = TensorOperand(context, 0);
  context.SetTensor(0, input.dtype, std::move(shape));
  if (input.elements) context.SetElements(0, *input.elements);
}

void IdentityTypes(TypeContext& context) { context.Set(0, context.In(0)); }

void DropoutTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  if (context.Has(1)) LoneElement(context, 1, "ratio");
  if (context.Has(2)) LoneElement(context, 2, "training_mode");
  context.SetTensor(0, input.dtype, input.shape);
  context.SetTensor(1, DType::kBool, input.shape);
}

void ShapeTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  if (!input.HasRank()) return context.SetTensor(0, DType::kInt64, Dims(1));
  const auto [first, last] = ShapeAxes(context.node(), input.rank());
  context.SetTensor(0, DType::kInt64, Dims{last - first});
  context.SetElements(0, Dims(input.shape->begin() + first, input.shape->begin() + last));
}

void SizeTypes(TypeContext& context) {
  context.SetTensor(0, DType::kInt64, Dims{});
  context.SetElements(0, {TensorOperand(context, 0).ElementCount()});
}

void ReshapeTypes(TypeContext& context) { SetReshaped(context, ResolveReshape(context)); }

void FlattenTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  int64_t axis = context.node().Int("axis");
  if (!input.HasRank()) return SetReshaped(context, Dims{axis == 0 ? Dim(1) : Dim(), Dim()});
  if (axis != input.rank()) axis = NormalizeAxis(axis, input.rank());
  const Dims& shape = *input.shape;
  SetReshaped(context, Dims{Product(Dims(shape.begin(), shape.begin() + axis)),
                            Product(Dims(shape.begin() + axis, shape.end()))});
}

// The shape, all "?", that is left after adding (`sign` 1) or removing (-1) axes that are not
// known.
std::optional<Dims> RankAlone(const TypeContext& context, int64_t sign) {
  if (!context.Has(1)) return std::nullopt;
  const std::optional<Dims> axes = OperandView(context).List(1, "axes");
  if (!axes || axes->empty() || !context.In(0).HasRank()) return std::nullopt;
  // Several axes to remove may turn out to be the same one.
  if (sign < 0 && axes->size() > 1) return std::nullopt;
  const int64_t rank = context.In(0).rank() + sign * static_cast<int64_t>(axes->size());
  if (rank < 0) {
    throw InvalidArgument("cannot squeeze {} axes of {}", axes->size(), ToString(context.In(0)));
  }
  return Dims(rank);
}

void SqueezeTypes(TypeContext& context) {
  const std::optional<Ints> axes = SqueezedAxes(context);
  if (!axes) return SetReshaped(context, RankAlone(context, -1));
  const Type& input = context.In(0);
  Dims shape;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (!std::binary_search(axes->begin(), axes->end(), axis)) shape.push_back(input.dim(axis));
  }
  SetReshaped(context, std::move(shape));
}

// With an empty list of axes, the standard removes none and ONNX Runtime all those of size 1.
bool SqueezeDispute(const Node& node, Type& result) {
  if (!node.input(1) || node.input(1)->type().ElementCount() != 0) return false;
  if (SqueezedAxes(node) == Ints()) return false;
  result.shape.reset();
  result.elements.reset();
  return true;
}

void UnsqueezeTypes(TypeContext& context) {
  const std::optional<Ints> axes = UnsqueezedAxes(context);
  if (!axes) return SetReshaped(context, RankAlone(context, 1));
  Dims shape = *context.In(0).shape;
  for (const int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  SetReshaped(context, std::move(shape));
}

}  // namespace

void AddReshapingOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("Identity").With(Trait::kReshapes).Types(IdentityTypes);
  // Random because an operand can put it in training mode, where two alike must not be merged.
  ops.Add("Dropout")
      .Inputs(1, 3)
      .Outputs(1, 2)
      .OptionalAttr("seed", Kind::kInt)
      .With(Trait::kRandom)
      .Types(DropoutTypes);
  ops.Add("Shape")
      .Attr("start", 0)
      .OptionalAttr("end", Kind::kInt)
      .With(Trait::kReadsShapeOnly)
      .Types(ShapeTypes);
  ops.Add("Size").With(Trait::kReadsShapeOnly).Types(SizeTypes);
  ops.Add("Reshape").Inputs(2).Attr("allowzero", 0).With(Trait::kReshapes).Types(ReshapeTypes);
  ops.Add("Flatten").Attr("axis", 1).With(Trait::kReshapes).Types(FlattenTypes);
  ops.Add("Squeeze")
      .Inputs(1, 2)
      .With(Trait::kReshapes)
      .Types(SqueezeTypes)
      .Disputes(SqueezeDispute);
  ops.Add("Unsqueeze").Inputs(2).With(Trait::kReshapes).Types(UnsqueezeTypes);
}

}  // namespace tenon
