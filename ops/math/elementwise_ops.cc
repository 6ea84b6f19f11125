// Arithmetic, comparisons and logic, one element at a time.
#include <utility>

#include "ops/graph_builder.h"
#include "ops/interfaces.h"
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "ops/math/symbolic_values.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

std::optional<Dims> BroadcastOperands(const TypeContext& context) {
  std::optional<Dims> shape = context.In(0).shape;
  for (size_t input = 1; input < context.input_count(); ++input) {
    shape = BroadcastShapes(shape, context.In(input).shape);
  }
  return shape;
}

// Types a result whose elements are `rule` folded over the broadcast operands' from the left.
void SetFolded(TypeContext& context, DType dtype, BinaryValueRule rule) {
  const std::optional<Dims> shape = BroadcastOperands(context);
  context.SetTensor(0, dtype, shape);
  std::optional<Dims> values = rule ? ValuesOf(context, 0, shape) : std::nullopt;
  if (!values) return;
  for (size_t input = 1; input < context.input_count(); ++input) {
    const std::optional<Dims> operand = ValuesOf(context, input, shape);
    if (!operand) return;
    for (size_t i = 0; i < values->size(); ++i) (*values)[i] = rule((*values)[i], (*operand)[i]);
  }
  SetValues(context, dtype, std::move(*values));
}

OpDef::TypeRule Mapping(const DTypes& dtypes, UnaryValueRule rule) {
  return [=](TypeContext& context) {
    const Type& x = TensorOperand(context, 0, dtypes);
    context.SetTensor(0, x.dtype, x.shape);
    std::optional<Dims> values = ValuesOf(context, 0, x.shape);
    if (!values) return;
    for (Dim& value : *values) value = rule(value);
    SetValues(context, x.dtype, std::move(*values));
  };
}

OpDef::TypeRule Arithmetic(const DTypes& dtypes, BinaryValueRule rule = nullptr) {
  return [=](TypeContext& context) { SetFolded(context, SharedDType(context, dtypes), rule); };
}

OpDef::TypeRule Comparison(const DTypes& dtypes, BinaryValueRule rule) {
  return [=](TypeContext& context) {
    SharedDType(context, dtypes);
    SetFolded(context, DType::kBool, rule);
  };
}

void FloatTestTypes(TypeContext& context) {
  context.SetTensor(0, DType::kBool, TensorOperand(context, 0, kFloats).shape);
}

void ModTypes(TypeContext& context) {
  const DType dtype = SharedDType(context, kNumbers);
  const bool truncates = context.node().Int("fmod") != 0;
  if (IsFloat(dtype) && !truncates) {
    throw InvalidArgument("operands of type {} need fmod=1", ToString(dtype));
  }
  SetFolded(context, dtype, truncates ? Remainder : Modulo);
}

void PowTypes(TypeContext& context) {
  TensorOperand(context, 1, kNumbers);
  SetFolded(context, TensorOperand(context, 0, kNumbers).dtype, nullptr);
}

void BitShiftTypes(TypeContext& context) {
  ExpectOneOf(context.node(), "direction", {"LEFT", "RIGHT"});
  SetFolded(context, SharedDType(context, kUnsignedIntegers), nullptr);
}

void WhereTypes(TypeContext& context) {
  TensorOperand(context, 0, kBooleans);
  const DType dtype = SharedDType(context, kAnyDType, 1);
  const std::optional<Dims> shape = BroadcastOperands(context);
  context.SetTensor(0, dtype, shape);
  const std::optional<Dims> if_true = ValuesOf(context, 1, shape);
  const std::optional<Dims> if_false = ValuesOf(context, 2, shape);
  if (!if_true || !if_false) return;
  Dims values = ValuesOf(context, 0, shape).value_or(Dims(if_true->size()));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = Select(values[i], (*if_true)[i], (*if_false)[i]);
  }
  SetValues(context, dtype, std::move(values));
}

void ClipTypes(TypeContext& context) {
  const DType dtype = SharedDType(context, kNumbers);
  ExpectScalar(context, 1, kNumbers, "min");
  ExpectScalar(context, 2, kNumbers, "max");
  const std::optional<Dims>& shape = context.In(0).shape;
  context.SetTensor(0, dtype, shape);
  std::optional<Dims> values = ValuesOf(context, 0, shape);
  if (!values) return;
  for (const size_t input : {1, 2}) {
    if (!context.Has(input)) continue;
    const std::optional<Dims> bound = ValuesOf(context, input, Dims{});
    if (!bound) return;
    for (Dim& value : *values) value = (input == 1 ? Max : Min)(value, bound->front());
  }
  SetValues(context, dtype, std::move(*values));
}

// Negating the opposite comparison would be wrong for NaN.
OpDef::Decomposition OrEqual(const char* strict) {
  return [=](GraphBuilder& builder, const Node& node) -> Values {
    return {builder.Emit(
        "Or", {builder.Emit(strict, node.inputs()), builder.Emit("Equal", node.inputs())})};
  };
}

}  // namespace

void AddElementwiseOps(OpRegistry& ops) {
  const auto add = [&](const char* name, int64_t since, size_t operands) -> OpDef& {
    return ops.Add(name).Since(since).Inputs(operands).With(Trait::kElementwise);
  };
  const auto commutative = [&](const char* name, int64_t since) -> OpDef& {
    return add(name, since, 2).With(Trait::kCommutative);
  };
  const auto variadic = [&](const char* name) -> OpDef& {
    return commutative(name, 1).Inputs(1, kVariadic).Form(NeedsEveryOperand);
  };

  for (const char* name : {"Ceil", "Exp", "Floor", "Log", "Reciprocal", "Sqrt"}) {
    add(name, 1, 1).Types(Unary(kFloats));
  }
  for (const char* name : {"Acos", "Asin", "Atan", "Cos", "Sin", "Tan"}) {
    add(name, 7, 1).Types(Unary(kFloats));
  }
  for (const char* name : {"Acosh", "Asinh", "Atanh", "Cosh", "Sinh"}) {
    add(name, 9, 1).Types(Unary(kFloats));
  }
  add("Abs", 1, 1).Types(Mapping(kNumbers, Magnitude));
  add("Neg", 1, 1).Types(Mapping(kSignedNumbers, Negated));
  add("Erf", 9, 1).Types(Unary(kNumbers));
  add("Sign", 9, 1).Types(Unary(kNumbers));
  add("Round", 11, 1).Types(Unary(kFloats));
  add("IsNaN", 9, 1).Types(FloatTestTypes);
  add("IsInf", 10, 1).Attr("detect_negative", 1).Attr("detect_positive", 1).Types(FloatTestTypes);

  commutative("Add", 1).Types(Arithmetic(kNumbers, Plus));
  commutative("Mul", 1).Types(Arithmetic(kNumbers, Times));
  add("Sub", 1, 2).Types(Arithmetic(kNumbers, Minus));
  add("Div", 1, 2).Types(Arithmetic(kNumbers, Quotient));
  add("Mod", 10, 2).Attr("fmod", 0).Types(ModTypes);
  add("Pow", 1, 2).Types(PowTypes);
  variadic("Max").Types(Arithmetic(kNumbers, Max));
  variadic("Min").Types(Arithmetic(kNumbers, Min));
  variadic("Sum").Types(Arithmetic(kFloats));
  variadic("Mean").Types(Arithmetic(kFloats));
  add("Clip", 1, 1).Inputs(1, 3).Types(ClipTypes).Implements(FusableActivation{});

  commutative("Equal", 1).Types(Comparison(kAnyDType, IsEqual));
  add("Less", 1, 2).Types(Comparison(kNumbers, IsLess));
  add("Greater", 1, 2).Types(Comparison(kNumbers, IsGreater));
  add("LessOrEqual", 12, 2).Types(Comparison(kNumbers, IsLessOrEqual)).Decomposes(OrEqual("Less"));
  add("GreaterOrEqual", 12, 2)
      .Types(Comparison(kNumbers, IsGreaterOrEqual))
      .Decomposes(OrEqual("Greater"));

  add("Not", 1, 1).Types(Mapping(kBooleans, IsZero));
  commutative("And", 1).Types(Comparison(kBooleans, Both));
  commutative("Or", 1).Types(Comparison(kBooleans, Either));
  commutative("Xor", 1).Types(Comparison(kBooleans, Differ));
  add("Where", 9, 3).Types(WhereTypes);

  add("BitwiseNot", 18, 1).Types(Unary(kIntegers));
  for (const char* name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    commutative(name, 18).Types(Arithmetic(kIntegers));
  }
  add("BitShift", 11, 2).RequiredAttr("direction", Attribute::Kind::kString).Types(BitShiftTypes);
}

}  // namespace tenon::math
