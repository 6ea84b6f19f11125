// An operator of many operands is a chain of one of two. A mean scales each term first, so that no
// partial sum is larger than the largest term.
#include "backends/accelerator/legalize/legalizer.h"

namespace tenon::legalize {
namespace {

Expr Combine(PieceEmitter& m, Expr a, Expr b) {
  const Node& node = m.node();
  if (node.Is("Sum") || node.Is("Mean")) return a + b;
  if (IsFloat(a.dtype())) return a.Apply(node.op().id, {b});
  // Max and Min take integers only from opset 12 on.
  return Where(a.Apply(node.Is("Max") ? "Greater" : "Less", {b}), a, b);
}

Exprs Legalize(PieceEmitter& m) {
  const Exprs terms = m.inputs();
  const double share = m.node().Is("Mean") ? 1 / static_cast<double>(terms.size()) : 1;
  Expr result;
  for (Expr term : terms) {
    term = Scaled(term, share);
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
          {{{"Max", "Min"}, {kInputs, kOpset}}, {{"Mean", "Sum"}, {kOperator, kInputs, kRange}}}};
}

}  // namespace tenon::legalize
