// Operators that cut a box out of a tensor, or put a border around it.
#include <utility>

#include "ops/tensor/families.h"
#include "ops/tensor/rule_parts.h"
#include "ops/tensor/slicing.h"

namespace tenon {
namespace {

void SetRankOnly(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  context.SetTensor(0, input.dtype,
                    input.HasRank() ? std::optional(Dims(input.rank())) : std::nullopt);
}

// A position that is not a number lies outside every tensor, so its element is unknown.
int64_t AsPosition(const Dim& position) { return position.IsNumber() ? position.number() : -1; }

void SliceTypes(TypeContext& context) {
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(context);
  if (!slices) return SetRankOnly(context);
  Dims shape;
  for (const AxisSlice& slice : *slices) shape.push_back(slice.length);
  SetMoved(context, 0, std::move(shape), [&](Ints& position) {
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const AxisSlice& slice = (*slices)[axis];
      position[axis] = AsPosition(slice.start + slice.step * position[axis]);
    }
  });
}

void SplitTypes(TypeContext& context) {
  const Dims sizes = SplitSizes(context);
  std::optional<Dims> shape = context.In(0).shape;
  const int64_t axis = shape ? NormalizeAxis(context.node().Int("axis"), context.In(0).rank()) : 0;
  Dim start = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (shape) (*shape)[axis] = sizes[i];
    SetMoved(context, i, shape,
             [&](Ints& position) { position[axis] = AsPosition(start + position[axis]); });
    start = start + sizes[i];
  }
}

void PadTypes(TypeContext& context) {
  CheckAttrIsOneOf(context.node(), "mode", {"constant", "reflect", "edge", "wrap"});
  const Type& input = TensorOperand(context, 0);
  if (context.Has(2) && context.node().String("mode") == "constant") {
    CommonDType(context, {0, 2});
    LoneElement(context, 2, "constant_value");
  }
  const std::optional<PadAmounts> amounts = ResolvePad(context);
  if (!amounts) return SetRankOnly(context);
  Dims shape = *input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] + amounts->before[axis] + amounts->after[axis];
  }
  CheckNoNegativeSize(shape, "the padded shape");
  context.SetTensor(0, input.dtype, std::move(shape));
}

void CenterCropPadTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  if (!input.HasRank()) return SetRankOnly(context);
  const Ints axes =
      DistinctAxes(context.node().IntsOr("axes", FirstAxes(input.rank())), input.rank());
  const Dims sizes = OperandView(context).ListOfLength(1, axes.size(), "shape");
  CheckNoNegativeSize(sizes, "shape");
  Dims shape = *input.shape;
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  context.SetTensor(0, input.dtype, std::move(shape));
}

}  // namespace

void AddSlicingOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("Slice").Inputs(3, 5).Types(SliceTypes).Disputes(SliceDispute);
  ops.Add("Split")
      .Inputs(1, 2)
      .Outputs(1, kVariadic)
      .Attr("axis", 0)
      .OptionalAttr("num_outputs", Kind::kInt)
      .Types(SplitTypes);
  ops.Add("Pad").Inputs(2, 4).Attr("mode", "constant").Types(PadTypes);
  ops.Add("CenterCropPad")
      .Since(18)
      .Inputs(2)
      .OptionalAttr("axes", Kind::kInts)
      .Types(CenterCropPadTypes);
}

}  // namespace tenon
