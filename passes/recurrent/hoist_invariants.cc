// A node in a loop that reads nothing which the loop changes gives the same result in every round,
// so it can run once, before the loop. But a loop may run no rounds, and a node that then never ran
// must not start to fail.
#include <llvm/ADT/STLExtras.h>

#include "ops/control/loop_form.h"
#include "ops/infer.h"
#include "passes/recurrent/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::recurrent {
namespace {

// What `value` is before the loop, if it is the same in every round; else null.
Value* Invariant(Value& value, const Node& loop) {
  const Graph& body = loop.body("body");
  if (value.graph() != &body) return &value;
  if (!value.IsInput() || !loop.Is("Loop") || value.index() < 2) return nullptr;
  const Value* next = body.outputs().at(value.index() - 1);
  if (const Node* copy = next->ProducedBy("Identity")) next = copy->input(0);
  return next == &value ? loop.input(value.index()) : nullptr;
}

bool SurelyRuns(const Node& loop) {
  const auto is_positive = [](const Value* value) {
    const std::optional<Dims> elements = KnownElements(value);
    return elements && elements->size() == 1 && elements->front().LowerBound() >= 1;
  };
  if (loop.Is("Loop")) {
    return (!loop.input(0) || is_positive(loop.input(0))) &&
           (!loop.input(1) || is_positive(loop.input(1)));
  }
  const ScanForm form = FormOfScan(loop);
  return loop.input(form.carried)->dim(form.scanned[0].axis).LowerBound() >= 1;
}

// For a node that its type rule accepts: whether the rule has seen all that could go wrong.
bool TypesProveSuccess(const Node& node, const Type& result) {
  const auto all_operands = [&](auto holds) {
    return llvm::all_of(node.inputs(), [&](const Value* x) { return !x || holds(*x); });
  };
  const auto broadcasts = [&](const Value& x) { return BroadcastsInto(x.type(), result); };
  if (!result.HasRank() || !all_operands([](const Value& x) { return x.type().HasRank(); })) {
    return false;
  }
  if (Has(node, Trait::kElementwise)) {
    // Integers may divide by zero, and strings may not be numbers.
    return all_operands(broadcasts) &&
           (node.Is("Cast") ? IsComputable(node.input(0)->dtype()) : IsFloat(result.dtype));
  }
  if (node.Is("MatMul") || node.Is("Gemm")) {
    const Value &a = *node.input(0), &b = *node.input(1);
    return b.rank() == 2 &&
           a.dim(node.IntOr("transA", 0) ? 0 : -1) == b.dim(node.IntOr("transB", 0) ? 1 : 0) &&
           (!node.input(2) || broadcasts(*node.input(2)));
  }
  if (node.IsOneOf({"Transpose", "Flatten", "Shape"})) return true;
  if (node.Is("Concat")) {
    return all_operands([](const Value& x) { return x.type().FixedShape().has_value(); });
  }
  const bool has_constant_parameters = llvm::all_of(
      llvm::drop_begin(node.inputs()), [](const Value* x) { return !x || x->constant(); });
  if (node.Is("Unsqueeze") || node.Is("Slice")) return has_constant_parameters;
  return (node.Is("Reshape") || node.Is("Squeeze")) && has_constant_parameters &&
         node.input(0)->type().FixedShape();
}

Verdict CannotFail(const Node& node) {
  try {
    if (TypesProveSuccess(node, InferResults(node).at(0))) return true;
  } catch (const Error& error) {
    return Verdict::No(error.summary());
  }
  return Verdict::No("the loop may run no rounds, and the node might fail if it ran all the same");
}

// Returns the node in its new place, or null if it stays.
Node* HoistOnce(PassContext& context, Node& node) {
  Node* loop = node.graph().parent();
  if (!loop || !(loop->Is("Loop") || loop->Is("Scan")) || node.inputs().empty() ||
      !node.bodies().empty() || !IsDeterministic(node) || Has(node, Trait::kQuantization) ||
      node.Is("Identity") || llvm::any_of(node.outputs(), [](Value* y) { return y->IsOutput(); })) {
    return nullptr;
  }
  Values operands = node.inputs();
  for (Value*& operand : operands) {
    if (!operand) continue;
    operand = Invariant(*operand, *loop);
    if (!operand) return nullptr;
  }
  // Inside a branch, even a loop that would surely run may be ill-typed.
  const bool surely_runs = !loop->graph().parent() && SurelyRuns(*loop);
  if (!surely_runs && !context.Require(node, kCannotFail, CannotFail(node))) return nullptr;
  Rewriter& rewriter = context.rewriter();
  Node* hoisted = nullptr;
  rewriter.Replace(node, [&] {
    rewriter.SetInsertionPoint(*loop);
    hoisted = &rewriter.Clone(node, operands);
    return hoisted->outputs();
  });
  return hoisted;
}

}  // namespace

void HoistLoopInvariants(PassContext& context) {
  context.rewriter().ForEachNode([&](Node& node) {
    for (Node* moving = &node; moving && !moving->erased();) moving = HoistOnce(context, *moving);
  });
}

}  // namespace tenon::recurrent
