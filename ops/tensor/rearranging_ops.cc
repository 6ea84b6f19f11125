// Operators that reorder, join or repeat all the elements of their operands.
#include <algorithm>
#include <utility>
#include <vector>

#include "ops/tensor/families.h"
#include "ops/tensor/reshaping.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void TransposeTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  const Attribute* written = context.node().FindAttr("perm");
  if (!input.HasRank() && !written) return context.SetTensor(0, input.dtype, std::nullopt);
  const Ints permutation = TransposePermutation(
      context.node(),
      input.HasRank() ? input.rank() : static_cast<int64_t>(written->AsInts().size()));
  Dims shape;
  for (const int64_t axis : permutation) shape.push_back(input.dim(axis));
  SetMoved(context, 0, std::move(shape), [&](Ints& position) {
    const Ints result = position;
    for (size_t axis = 0; axis < result.size(); ++axis) position[permutation[axis]] = result[axis];
  });
}

// The size of the result along `other`, which is not the axis. As in ONNX Runtime, a part that has
// no length along the axis may have any other sizes.
Dim SizeAcross(const std::vector<Dims>& parts, int64_t axis, int64_t other) {
  std::optional<Dim> of_long;
  std::optional<Dim> of_any;
  for (const Dims& part : parts) {
    if (part[axis] == 0) continue;
    of_any = !of_any || *of_any == part[other] ? part[other] : Dim();
    if (part[axis].LowerBound() > 0) {
      of_long = MergeDims(of_long.value_or(Dim()), part[other], "sizes off the concatenation axis");
    }
  }
  return of_long.value_or(of_any.value_or(parts.front()[other]));
}

void ConcatTypes(TypeContext& context) {
  DType dtype = DType::kUnknown;
  int64_t rank = -1;
  for (size_t i = 0; i < context.input_count(); ++i) {
    const Type& input = TensorOperand(context, i);
    if (dtype == DType::kUnknown) dtype = input.dtype;
    if (input.dtype != dtype && input.dtype != DType::kUnknown) {
      throw InvalidArgument("cannot concatenate {} and {}", ToString(dtype), ToString(input.dtype));
    }
    if (rank < 0) rank = input.rank();
  }
  if (rank < 0) return context.SetTensor(0, dtype, std::nullopt);

  const int64_t axis = NormalizeAxis(context.node().Int("axis"), rank);
  std::vector<Dims> parts;
  Dims ends;
  for (size_t i = 0; i < context.input_count(); ++i) {
    parts.push_back(ShapeOfRank(context.In(i), rank, "each tensor to concatenate"));
    ends.push_back((i == 0 ? 0 : ends.back()) + parts.back()[axis]);
  }
  Dims shape;
  for (int64_t i = 0; i < rank; ++i) {
    shape.push_back(i == axis ? ends.back() : SizeAcross(parts, axis, i));
  }
  const std::optional<Ints> fixed_ends = ToNumbers(ends);
  if (!fixed_ends) return context.SetTensor(0, dtype, std::move(shape));
  SetWithElements(context, 0, Type::OfTensor(dtype, std::move(shape)), [&](Ints position) {
    const auto end = std::upper_bound(fixed_ends->begin(), fixed_ends->end(), position[axis]);
    if (end != fixed_ends->begin()) position[axis] -= end[-1];
    return ElementAt(context.In(end - fixed_ends->begin()), position);
  });
}

// Expand and Tile both read their operand over and over, aligned at the last axis.
void SetRepeated(TypeContext& context, std::optional<Dims> shape) {
  const Type& input = context.In(0);
  SetMoved(context, 0, std::move(shape), [&](Ints& position) {
    position.erase(position.begin(), position.end() - input.rank());
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      position[axis] %= std::max<int64_t>(input.dim(axis).number(), 1);
    }
  });
}

void ExpandTypes(TypeContext& context) {
  const std::optional<Dims> target = OperandView(context).List(1, "the target shape");
  if (target) CheckNoNegativeSize(*target, "the target shape");
  SetRepeated(context, BroadcastShapes(context.In(0).shape, target));
}

void TileTypes(TypeContext& context) {
  const OperandView operands(context);
  const Type& input = context.In(0);
  std::optional<Dims> shape = input.HasRank() ? operands.ListOfLength(1, input.rank(), "repeats")
                                              : operands.List(1, "repeats");
  if (shape) {
    CheckNoNegativeSize(*shape, "repeats");
    int64_t axis = 0;
    for (Dim& size : *shape) size = size * input.dim(axis++);
  }
  SetRepeated(context, std::move(shape));
}

Dim BlockSize(const Node& node) {
  const int64_t size = node.Int("blocksize");
  if (size < 1) throw InvalidArgument("blocksize must be positive, not {}", size);
  return size;
}

Dim CountBlocks(const Dim& size, const Dim& block) {
  if (ProvablyDifferent(Mod(size, block), 0)) {
    throw InvalidArgument("a size of {} is not made of blocks of {}", ToString(size),
                          ToString(block));
  }
  return FloorDiv(size, block);
}

void DepthToSpaceTypes(TypeContext& context) {
  CheckAttrIsOneOf(context.node(), "mode", {"DCR", "CRD"});
  const Dims in = ShapeOfRank(TensorOperand(context, 0), 4, "the input");
  const Dim block = BlockSize(context.node());
  context.SetTensor(0, context.In(0).dtype,
                    Dims{in[0], CountBlocks(in[1], block * block), in[2] * block, in[3] * block});
}

void SpaceToDepthTypes(TypeContext& context) {
  const Dims in = ShapeOfRank(TensorOperand(context, 0), 4, "the input");
  const Dim block = BlockSize(context.node());
  context.SetTensor(
      0, context.In(0).dtype,
      Dims{in[0], in[1] * block * block, CountBlocks(in[2], block), CountBlocks(in[3], block)});
}

void ReverseSequenceTypes(TypeContext& context) {
  const Type& input = TensorOperand(context, 0);
  const int64_t batch_axis = context.node().Int("batch_axis");
  const int64_t time_axis = context.node().Int("time_axis");
  if ((batch_axis != 0 && batch_axis != 1) || time_axis != 1 - batch_axis) {
    throw InvalidArgument("batch_axis and time_axis must be 0 and 1, not {} and {}", batch_axis,
                          time_axis);
  }
  if (input.HasRank() && input.rank() < 2) {
    throw InvalidArgument("the input must have two axes or more, but is {}", ToString(input));
  }
  const Dims lengths = ShapeOfRank(IndexOperand(context, 1, "sequence_lens"), 1, "sequence_lens");
  MergeDims(input.dim(batch_axis), lengths[0], "batch sizes of the input and sequence_lens");
  context.SetTensor(0, input.dtype, input.shape);
}

}  // namespace

void AddRearrangingOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("Transpose").OptionalAttr("perm", Kind::kInts).Types(TransposeTypes);
  ops.Add("Concat")
      .Inputs(1, kVariadic)
      .RequiredAttr("axis", Kind::kInt)
      .Form(NeedsEveryOperand)
      .Types(ConcatTypes);
  ops.Add("Expand").Since(8).Inputs(2).Types(ExpandTypes);
  ops.Add("Tile").Inputs(2).Types(TileTypes);
  ops.Add("DepthToSpace")
      .RequiredAttr("blocksize", Kind::kInt)
      .Attr("mode", "DCR")
      .Types(DepthToSpaceTypes);
  ops.Add("SpaceToDepth").RequiredAttr("blocksize", Kind::kInt).Types(SpaceToDepthTypes);
  ops.Add("ReverseSequence")
      .Since(10)
      .Inputs(2)
      .Attr("batch_axis", 1)
      .Attr("time_axis", 0)
      .Types(ReverseSequenceTypes);
}

}  // namespace tenon
