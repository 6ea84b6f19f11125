// If, Loop and Scan.
#include "ops/control/control_ops.h"

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ops/control/loop_form.h"
#include "ops/control/sequence_ops.h"
#include "ops/tensor/rule_parts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// What is known of a value that comes from `a` or `b`, which may differ only in shape and contents.
Type EitherOf(const Type& a, const Type& b) {
  const auto disagree = [](auto x, auto y) {
    return x != y && x != decltype(x){} && y != decltype(y){};
  };
  if (disagree(a.kind, b.kind) || disagree(a.dtype, b.dtype)) {
    throw InvalidArgument("one value cannot be both {} and {}", ToString(a), ToString(b));
  }
  Type either = Union(a, b);
  either.kind = a.kind == Type::Kind::kUnknown ? b.kind : a.kind;
  either.dtype = a.dtype == DType::kUnknown ? b.dtype : a.dtype;
  either.optional = a.optional || b.optional;
  return either;
}

Dim Condition(const TypeContext& context, size_t input) {
  const Type& type = context.In(input);
  if (type.dtype != DType::kBool && type.dtype != DType::kUnknown) {
    throw InvalidArgument("the condition must be bool, not {}", ToString(type));
  }
  return LoneElement(context, input, "the condition");
}

void CheckIf(const Node& node) {
  CheckBodyArity(node.body("then_branch"), 0, node.outputs().size());
  CheckBodyArity(node.body("else_branch"), 0, node.outputs().size());
}

void CheckLoop(const Node& node) {
  FormOfLoop(node);
  NeedsOperandsFrom(node, 2);
}

void CheckScan(const Node& node) {
  FormOfScan(node);
  NeedsEveryOperand(node);
}

void IfTypes(TypeContext& context) {
  const Graph& then_branch = context.node().body("then_branch");
  const Graph& else_branch = context.node().body("else_branch");
  const Dim condition = Condition(context, 0);
  for (size_t i = 0; i < context.output_count(); ++i) {
    const Type& if_true = then_branch.outputs()[i]->type();
    const Type& if_false = else_branch.outputs()[i]->type();
    Type either = EitherOf(if_true, if_false);
    if (condition.IsNumber()) {
      const Type& taken = condition == 0 ? if_false : if_true;
      either.shape = taken.shape;
      either.elements = taken.elements;
    }
    context.Set(i, std::move(either));
  }
}

std::vector<Type> BranchInputs(TypeContext& context, const Graph& branch, bool /*typed*/) {
  CheckBodyArity(branch, 0, context.output_count());
  return {};
}

// The type of a carried value on entry to any iteration. It only ever widens, so it settles.
Type CarriedType(const TypeContext& context, const Graph& body, size_t input, size_t output,
                 bool typed) {
  Type type = context.In(input);
  if (typed) type = EitherOf(body.inputs()[input]->type(), body.outputs()[output]->type());
  type.elements.reset();
  return type;
}

// The type of `count` tensors of type `each`, stacked along `axis`.
//
// After no iteration, a kernel has only the node's operands to read a symbol's value from. So where
// the count may be zero, a size is stated only if its symbols are sizes of those.
Type StackedType(const Type& each, const Dim& count, int64_t axis,
                 const std::set<std::string>& readable) {
  if (!each.HasRank()) return Type::OfTensor(each.dtype, std::nullopt);
  Dims shape = *each.shape;
  if (count.LowerBound() < 1) {
    for (Dim& size : shape) {
      size = size.Substitute([&](const std::string& name) {
        return readable.contains(name) ? Dim::Symbol(name) : Dim();
      });
    }
  }
  shape.insert(shape.begin() + NormalizeAxis(axis, each.rank() + 1), count);
  return Type::OfTensor(each.dtype, std::move(shape));
}

std::set<std::string> SymbolsOfOperands(const TypeContext& context) {
  std::set<std::string> symbols;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (!context.Has(i) || !context.In(i).IsTensor()) continue;
    for (const Dim& size : context.In(i).shape.value_or(Dims{})) {
      if (size.symbol()) symbols.insert(*size.symbol());
    }
  }
  return symbols;
}

std::vector<Type> LoopBodyInputs(TypeContext& context, const Graph& body, bool typed) {
  const LoopForm form = FormOfLoop(context.node());
  // Older exporters declare these two as lists of one, and runtimes oblige.
  const auto counter = [&](size_t input, DType dtype) {
    return Type::OfTensor(dtype, Dims(body.input_ports()[input].declared.rank() == 1 ? 1 : 0, 1));
  };
  std::vector<Type> types = {counter(0, DType::kInt64), counter(1, DType::kBool)};
  for (size_t i = 0; i < form.carried; ++i) {
    types.push_back(CarriedType(context, body, 2 + i, 1 + i, typed));
    const Node* append = AppendOf(body, i);
    if (typed && append && IsEmptySequence(context.node(), 2 + i)) {
      types.back().shape = append->input(1)->type().shape;
    }
  }
  return types;
}

// Whether the body's condition is true whenever it was on entry.
bool NeverBreaks(const Graph& body) {
  const Value* condition = body.outputs()[0];
  while (const Node* copy = condition->ProducedBy("Identity")) condition = copy->input(0);
  return condition == body.inputs()[1] || condition->type().elements == Dims{1};
}

void LoopTypes(TypeContext& context) {
  const LoopForm form = FormOfLoop(context.node());
  const Graph& body = context.node().body("body");
  Dim limit;
  if (context.Has(0)) {
    IndexOperand(context, 0, "the trip count");
    limit = Max(LoneElement(context, 0, "the trip count"), 0);
  }
  const bool enters = !context.Has(1) || Condition(context, 1) == 1;
  const bool runs = enters && (!context.Has(0) || limit.LowerBound() > 0);
  const Dim count = enters && NeverBreaks(body) ? limit : Dim();

  for (size_t i = 0; i < form.carried; ++i) {
    const Type& last = body.outputs()[1 + i]->type();
    Type result = EitherOf(context.In(2 + i), last);
    if (runs || IsEmptySequence(context.node(), 2 + i)) {
      result.shape = last.shape;
      result.elements = last.elements;
    }
    context.Set(i, std::move(result));
  }
  const std::set<std::string> readable = SymbolsOfOperands(context);
  for (size_t i = form.carried; i < context.output_count(); ++i) {
    context.Set(i, StackedType(body.outputs()[1 + i]->type(), count, 0, readable));
  }
}

std::vector<Type> ScanBodyInputs(TypeContext& context, const Graph& body, bool typed) {
  const ScanForm form = FormOfScan(context.node());
  std::vector<Type> types;
  for (size_t i = 0; i < form.carried; ++i) {
    types.push_back(CarriedType(context, body, i, i, typed));
  }
  for (const ScanForm::Axis& scanned : form.scanned) {
    const Type& input = TensorOperand(context, types.size());
    std::optional<Dims> shape = input.shape;
    if (shape) shape->erase(shape->begin() + NormalizeAxis(scanned.axis, input.rank()));
    types.push_back(Type::OfTensor(input.dtype, std::move(shape)));
  }
  return types;
}

void ScanTypes(TypeContext& context) {
  const ScanForm form = FormOfScan(context.node());
  const Values& outputs = context.node().body("body").outputs();
  Dim count;
  for (size_t i = 0; i < form.scanned.size(); ++i) {
    const Type& input = TensorOperand(context, form.carried + i);
    if (!input.HasRank()) continue;
    const Dim length = input.dim(NormalizeAxis(form.scanned[i].axis, input.rank()));
    count = MergeDims(count, length, "lengths of the scanned inputs");
  }
  for (size_t i = 0; i < form.carried; ++i) {
    context.Set(i, EitherOf(context.In(i), outputs[i]->type()));
  }
  const std::set<std::string> readable = SymbolsOfOperands(context);
  for (size_t i = form.carried; i < outputs.size(); ++i) {
    const int64_t axis = form.stacked[i - form.carried].axis;
    context.Set(i, StackedType(outputs[i]->type(), count, axis, readable));
  }
}

}  // namespace

void AddControlOps(OpRegistry& ops) {
  using Kind = Attribute::Kind;
  ops.Add("If").Outputs(1, kVariadic).Form(CheckIf).Types(IfTypes).BodyTypes(BranchInputs);
  ops.Add("Loop")
      .Inputs(0, kVariadic)
      .Outputs(1, kVariadic)
      .Form(CheckLoop)
      .Types(LoopTypes)
      .BodyTypes(LoopBodyInputs);
  ops.Add("Scan")
      .Since(8)
      .Inputs(1, kVariadic)
      .Outputs(1, kVariadic)
      .RequiredAttr("num_scan_inputs", Kind::kInt)
      .OptionalAttr("scan_input_axes", Kind::kInts)
      .OptionalAttr("scan_input_directions", Kind::kInts)
      .OptionalAttr("scan_output_axes", Kind::kInts)
      .OptionalAttr("scan_output_directions", Kind::kInts)
      .Form(CheckScan)
      .Types(ScanTypes)
      .BodyTypes(ScanBodyInputs);
  AddSequenceOps(ops);
}

}  // namespace tenon
