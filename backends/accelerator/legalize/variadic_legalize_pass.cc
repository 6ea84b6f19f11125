// An operator of many operands is a chain of one of two. A mean scales each term first, so that no
// partial sum is larger than the largest term.
#include "backends/accelerator/legalize/legalizer.h"

namespace tenon::legalize {
namespace {

Value* Combine(PieceEmitter& m, Value* a, Value* b) {
  const Node& node = m.node();
  if (node.Is("Sum") || node.Is("Mean")) return m.Emit("Add", {a, b});
  if (IsFloat(a->dtype())) return m.Emit(node.op().id, {a, b});
  // Max and Min take integers only from opset 12 on.
  return m.Emit("Where", {m.Emit(node.Is("Max") ? "Greater" : "Less", {a, b}), a, b});
}

Values Legalize(PieceEmitter& m) {
  const Values& terms = m.node().inputs();
  const double share = m.node().Is("Mean") ? 1 / static_cast<double>(terms.size()) : 1;
  Value* result = nullptr;
  for (Value* term : terms) {
    term = m.Scale(term, share);
    result = result ? Combine(m, result, term) : term;
  }
  return {result};
}

}  // namespace

Legalizer VariadicLegalizer() {
  using enum Aspect;
  return {"variadic_legalize_pass",
          "Turns a Max, Min, Sum or Mean that a chip refuses into a chain of two operands each.",
          "Sum(a, b, c)",
          "Add(Add(a, b), c)",
          {},
          Legalize,
          {{{"Max", "Min"}, {kInputs, kOpset}}, {{"Mean", "Sum"}, {kOperator, kInputs, kRange}}},
          /*lowers_opset=*/true};
}

}  // namespace tenon::legalize
