#include "ops/control/sequence_ops.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/control/loop_form.h"
#include "ops/tensor/operand_view.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// The type of each tensor of an operand that must be a sequence.
Type EachOf(const TypeContext& context, size_t input) {
  const Type& type = context.In(input);
  if (type.kind == Type::Kind::kTensor) {
    throw InvalidArgument("operand {} must be a sequence, not {}", input, ToString(type));
  }
  return Type::OfTensor(type.dtype, type.shape);
}

// What is known of each tensor in a sequence that holds some of type `a` and some of type `b`.
Type Mixture(const Type& a, const Type& b) {
  if (a.dtype != b.dtype && a.dtype != DType::kUnknown && b.dtype != DType::kUnknown) {
    throw InvalidArgument("a sequence cannot hold both {} and {}", ToString(a.dtype),
                          ToString(b.dtype));
  }
  return Type::OfTensor(a.dtype == DType::kUnknown ? b.dtype : a.dtype, Union(a, b).shape);
}

void SetSequence(TypeContext& context, size_t output, const Type& each) {
  context.Set(output, Type::OfSequence(each.dtype, each.shape));
}

void CheckPosition(const TypeContext& context, size_t input) {
  if (!context.Has(input)) return;
  IndexOperand(context, input, "position");
  LoneElement(context, input, "position");
}

void SequenceEmptyTypes(TypeContext& context) {
  context.Set(0, Type::OfSequence(DTypeFromNumber(context.node().Int("dtype")), std::nullopt));
}

void SequenceConstructTypes(TypeContext& context) {
  Type each = TensorOperand(context, 0);
  for (size_t i = 1; i < context.input_count(); ++i)
    each = Mixture(each, TensorOperand(context, i));
  SetSequence(context, 0, each);
}

void SequenceInsertTypes(TypeContext& context) {
  CheckPosition(context, 2);
  const Type& inserted = TensorOperand(context, 1);
  Type each = EachOf(context, 0);
  if (IsEmptySequence(context.node(), 0)) each.shape = inserted.shape;
  SetSequence(context, 0, Mixture(each, inserted));
}

void SequenceEraseTypes(TypeContext& context) {
  CheckPosition(context, 1);
  SetSequence(context, 0, EachOf(context, 0));
}

void SequenceAtTypes(TypeContext& context) {
  CheckPosition(context, 1);
  context.Set(0, EachOf(context, 0));
}

void SequenceLengthTypes(TypeContext& context) {
  EachOf(context, 0);
  context.SetTensor(0, DType::kInt64, Dims{});
}

// The size along the axis, which has `size`, that all parts have under the operand `split`.
Dim CommonPartSize(const TypeContext& context, const Dim& size) {
  const std::optional<Dims> parts = OperandView(context).List(1, "split");
  if (!parts || parts->empty()) return {};
  CheckNoNegativeSize(*parts, "split");
  const Dim& first = parts->front();
  if (context.In(1).rank() == 0) {
    if (first == 0) throw InvalidArgument("split must not be 0");
    return Mod(size, first) == 0 ? first : Dim();
  }
  const auto same = [&](const Dim& part) { return part == first; };
  return std::all_of(parts->begin(), parts->end(), same) ? first : Dim();
}

void SplitToSequenceTypes(TypeContext& context) {
  Type each = TensorOperand(context, 0);
  if (each.HasRank()) {
    const auto size = each.shape->begin() + NormalizeAxis(context.node().Int("axis"), each.rank());
    if (context.Has(1)) {
      *size = CommonPartSize(context, *size);
    } else if (context.node().Int("keepdims") != 0) {
      *size = 1;
    } else {
      each.shape->erase(size);
    }
  }
  SetSequence(context, 0, each);
}

void ConcatFromSequenceTypes(TypeContext& context) {
  Type result = EachOf(context, 0);
  if (result.HasRank()) {
    const bool stacks = context.node().Int("new_axis") != 0;
    const int64_t axis =
        NormalizeAxis(context.node().Int("axis"), result.rank() + (stacks ? 1 : 0));
    if (stacks) result.shape->insert(result.shape->begin() + axis, Dim());
    (*result.shape)[axis] = Dim();
  }
  context.Set(0, std::move(result));
}

void CheckSequenceMap(const Node& node) {
  NeedsEveryOperand(node);
  CheckBodyArity(node.body("body"), node.inputs().size(), node.outputs().size());
}

std::vector<Type> SequenceMapBodyInputs(TypeContext& context, const Graph& /*body*/,
                                        bool /*typed*/) {
  std::vector<Type> types;
  for (size_t i = 0; i < context.input_count(); ++i) {
    types.push_back(i > 0 && context.In(i).IsTensor() ? context.In(i) : EachOf(context, i));
  }
  return types;
}

void SequenceMapTypes(TypeContext& context) {
  const Graph& body = context.node().body("body");
  EachOf(context, 0);
  for (size_t i = 0; i < context.output_count(); ++i) {
    SetSequence(context, i, body.outputs()[i]->type());
  }
}

void SetWithOptional(TypeContext& context, bool optional) {
  Type type = context.Has(0) ? context.In(0) : Type();
  type.optional = optional;
  type.elements.reset();
  context.Set(0, std::move(type));
}

void OptionalHasElementTypes(TypeContext& context) {
  context.SetTensor(0, DType::kBool, Dims{});
  if (!context.Has(0)) {
    context.SetElements(0, {0});
  } else if (!context.In(0).optional && context.In(0).kind != Type::Kind::kUnknown) {
    context.SetElements(0, {1});
  }
}

}  // namespace

bool IsEmptySequence(const Node& node, size_t input) {
  return node.input(input) && node.input(input)->ProducedBy("SequenceEmpty");
}

void AddSequenceOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("SequenceEmpty")
      .Since(11)
      .Inputs(0)
      .Attr("dtype", DType::kFloat32)
      .Types(SequenceEmptyTypes);
  ops.Add("SequenceConstruct")
      .Since(11)
      .Inputs(1, kVariadic)
      .Form(NeedsEveryOperand)
      .Types(SequenceConstructTypes);
  ops.Add("SequenceInsert").Since(11).Inputs(2, 3).Types(SequenceInsertTypes);
  ops.Add("SequenceErase").Since(11).Inputs(1, 2).Types(SequenceEraseTypes);
  ops.Add("SequenceAt").Since(11).Inputs(2).Types(SequenceAtTypes);
  ops.Add("SequenceLength").Since(11).Types(SequenceLengthTypes);
  ops.Add("SplitToSequence")
      .Since(11)
      .Inputs(1, 2)
      .Attr("axis", 0)
      .Attr("keepdims", 1)
      .Types(SplitToSequenceTypes);
  ops.Add("ConcatFromSequence")
      .Since(11)
      .RequiredAttr("axis", Kind::kInt)
      .Attr("new_axis", 0)
      .Types(ConcatFromSequenceTypes);
  ops.Add("SequenceMap")
      .Since(17)
      .Inputs(1, kVariadic)
      .Outputs(1, kVariadic)
      .Form(CheckSequenceMap)
      .Types(SequenceMapTypes)
      .BodyTypes(SequenceMapBodyInputs);
  ops.Add("Optional")
      .Since(15)
      .Inputs(0, 1)
      .OptionalAttr("type", Kind::kOpaque)
      .Types([](TypeContext& context) { SetWithOptional(context, true); });
  ops.Add("OptionalHasElement").Since(15).Inputs(0, 1).Types(OptionalHasElementTypes);
  ops.Add("OptionalGetElement").Since(15).Types([](TypeContext& context) {
    SetWithOptional(context, false);
  });
}

}  // namespace tenon
