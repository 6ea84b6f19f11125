// Nodes, operands and results that make no difference. Adding 0 turns -0 into 0, which a
// divisor would notice, so to drop that counts as a change in rounding.
#include <utility>

#include "passes/cleanup/no_ops.h"
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

// A sum of one term adds it to 0.
Rule NoOp(bool sums) {
  Rule rule("no_op", sums ? Numerics::kReassociates : Numerics::kExact);
  const Var x = rule.Value("x");
  std::vector<std::string> ops = PossibleNoOps();
  std::erase_if(ops, [=](const std::string& op) {
    return sums != (op == "ReduceSum" || op == "ReduceMean" || op.ends_with("AveragePool"));
  });
  rule.Root(std::move(ops), {x, rule.Rest()});
  rule.Where([](const Match& m) { return ReturnsItsOperand(m.root()); });
  rule.Replace([=](const Match& m, Rewriter&) { return m[x]; });
  return rule;
}

// Ends a rule whose root has the elements of `x`, though broadcasting may repeat them.
void ReplaceUnlessBroadcast(Rule& rule, Var x) {
  rule.Require("same_shape", [=](const Match& m) -> Verdict {
    if (KeepsShapeOf(m.root(), *m[x])) return true;
    return Verdict::No(Format("it broadcasts '{}' from {} to {}", m[x]->name(),
                              ToString(m[x]->type()), ToString(m.root().output()->type())));
  });
  rule.Replace([=](const Match& m, Rewriter&) { return m[x]; });
}

Rule NeutralOperand(OpNames ops, int64_t neutral) {
  Rule rule("neutral_operand", neutral == 0 ? Numerics::kReassociates : Numerics::kExact);
  const Var x = rule.Value("x"), operand = rule.Value("operand");
  rule.Root(std::move(ops), {x, operand});
  rule.Where([=](const Match& m) { return WholeFill(m[operand]) == neutral; });
  ReplaceUnlessBroadcast(rule, x);
  return rule;
}

Rule KnownChoice(bool takes_first) {
  Rule rule("known_choice", Numerics::kExact);
  const Var condition = rule.Value("condition"), a = rule.Value("a"), b = rule.Value("b");
  rule.Root("Where", {condition, a, b});
  rule.Where([=](const Match& m) {
    return m[a] == m[b] || WholeFill(m[condition]) == (takes_first ? 1 : 0);
  });
  ReplaceUnlessBroadcast(rule, takes_first ? a : b);
  return rule;
}

Rule SameOperandTwice() {
  Rule rule("same_operand_twice", Numerics::kExact);
  const Var x = rule.Value("x");
  rule.Root({"And", "Or", "Max", "Min"}, {x, x});
  rule.Replace([=](const Match& m, Rewriter&) { return m[x]; });
  return rule;
}

// f(f(x)) is x for the operators that `undo` themselves, and f(x) for the others.
Rule AppliedTwice(const OpNames& ops, bool undo) {
  Rule rule("applied_twice", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar inner = rule.Shared(rule.Node(ops, {x}));
  rule.Root(ops, {inner});
  rule.Where([=](const Match& m) { return m.root().Is(m.node(inner).op().id); });
  rule.Replace([=](const Match& m, Rewriter&) { return undo ? m[x] : m[inner]; });
  return rule;
}

Rule CastLikeKnownType() {
  Rule rule("cast_like_known_type", Numerics::kExact);
  const Var like = rule.Value("like");
  rule.Root("CastLike", {rule.Value("x"), like});
  rule.Where([=](const Match& m) { return m[like]->dtype() != DType::kUnknown; });
  rule.Replace([](const Match& m, Rewriter& rw) { return rw.Decompose(m.root()); });
  return rule;
}

// The node's operands, without those that only spell out their default.
Values NeededOperands(const Match& m) {
  const Node& node = m.root();
  Values operands = node.inputs();
  const auto drop_if = [&](size_t index, const Dim& fill) {
    if (WholeFill(node.input(index)) == fill) operands[index] = nullptr;
  };
  if (!node.IsOneOf({"RNN", "GRU", "LSTM"})) {
    drop_if(2, 0);
    return operands;
  }
  drop_if(4, node.input(0)->dim(node.Int("layout") == 0 ? 0 : 1));
  // The bias, the initial states and the peepholes.
  for (const size_t index : {3, 5, 6, 7}) drop_if(index, 0);
  return operands;
}

// LayerNormalization keeps a zero bias: runtimes look for it when they fuse.
Rule DefaultOperands() {
  Rule rule("default_operands", Numerics::kExact);
  rule.Root({"Conv", "ConvTranspose", "Gemm", "RNN", "GRU", "LSTM"}, {rule.Rest()});
  const Derived<Values> operands = rule.Derive(NeededOperands);
  rule.Where([=](const Match& m) { return m[operands] != m.root().inputs(); });
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return rw.Clone(m.root(), m[operands]).outputs(); });
  return rule;
}

Rule UnusedLastResult() {
  Rule rule("unused_last_result", Numerics::kExact);
  rule.Root({"MaxPool", "LayerNormalization", "RNN", "GRU", "LSTM", "Unique"}, {rule.Rest()});
  rule.Where([](const Match& m) {
    const Values& results = m.root().outputs();
    return results.size() > 1 && results.back()->use_count() == 0;
  });
  rule.Replace([](const Match& m, Rewriter& rw) {
    const Node& node = m.root();
    return rw.EmitNode(node.op().id, node.inputs(), node.attributes(), node.outputs().size() - 1)
        .outputs();
  });
  return rule;
}

Rules IdentityRules() {
  return {DropIdentity(),
          DropDropout(),
          NoOp(/*sums=*/false),
          NeutralOperand({"Add", "Sub", "Or", "Xor"}, 0),
          NoOp(/*sums=*/true),
          NeutralOperand({"Mul", "Div", "Pow", "And"}, 1),
          KnownChoice(/*takes_first=*/true),
          KnownChoice(/*takes_first=*/false),
          SameOperandTwice(),
          AppliedTwice({"Neg", "Not", "BitwiseNot"}, /*undo=*/true),
          AppliedTwice({"Relu", "Abs", "Ceil", "Floor", "Round", "Sign"}, /*undo=*/false),
          CastLikeKnownType(),
          DefaultOperands(),
          UnusedLastResult()};
}

}  // namespace
}  // namespace cleanup

PassDef IdentityOpCleanPass() {
  return PassDef("identity_op_clean_pass",
                 "Removes nodes that return their operand, operands that spell out a default, and "
                 "optional results that nothing reads.")
      .Example("Relu(Mul(Reshape(x, shape_of_x), 1))", "Relu(x)")
      .Applies(cleanup::IdentityRules());
}

}  // namespace tenon
