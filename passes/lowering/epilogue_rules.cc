#include "passes/lowering/epilogue_rules.h"

#include <algorithm>

#include "ops/fused/activation.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kResidual = 3;

Verdict HasNoActivation(const Node& producer) {
  const Attribute* activation = producer.FindAttr("activation");
  if (!activation || activation->AsString().empty()) return true;
  return Verdict::No(Format("{} already ends in {}", Describe(producer), activation->AsString()));
}

// A producer that is fused already stays what it is.
const std::string& FusedForm(const Node& producer, const std::string& fused) {
  return producer.op().domain == "tenon" ? producer.op().id : fused;
}

}  // namespace

Condition TargetRuns(const std::string& fused, Var like) {
  return [=](const Match& m) {
    if (!m.target().runs)
      return Verdict::No(Format("tenon does not run target {}", m.target().name));
    return m.CanWrite(fused, m[like]->dtype());
  };
}

Condition EndsInSum(Var producer) {
  return [=](const Match& m) {
    const Node& node = m.node(producer);
    if (!node.input(kResidual)) return HasNoActivation(node);
    return Verdict::No(Format("{} already has a residual", Describe(node)));
  };
}

Value* WithOperand(Rewriter& rewriter, const std::string& fused, const Node& producer, size_t index,
                   Value* operand) {
  Values inputs = producer.inputs();
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = operand;
  return rewriter.Emit(FusedForm(producer, fused), inputs, producer.attributes());
}

Rule AbsorbResidual(const OpNames& producers, const std::string& fused) {
  Rule rule("absorb_residual", Numerics::kReassociates);
  const NodeVar producer = rule.Node(producers, {rule.Rest()});
  const Var residual = rule.Value("residual");
  rule.Root({"Add", "Sum"}, {producer, residual});

  rule.Where([=](const Match& m) { return m[residual] != m[producer]; });
  rule.Require("target_runs_fused_operators", TargetRuns(fused, producer));
  rule.Require("ends_in_sum", EndsInSum(producer));
  rule.Require("residual_has_result_shape", HasSameShape(producer, residual));
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    return WithOperand(rewriter, fused, m.node(producer), kResidual, m[residual]);
  });
  return rule;
}

Rule AbsorbActivation(const OpNames& producers, const std::string& fused) {
  Rule rule("absorb_activation", Numerics::kReassociates);
  // The sum and the activation are computed as they were. Only a Sigmoid's last bit can change.
  rule.IgnoreMagnifiers();
  const NodeVar producer = rule.Node(producers, {rule.Rest()});
  rule.Root(ActivationOps(), {producer, rule.Rest()});
  rule.Root("Mul", {producer, rule.Node("Sigmoid", {producer})});
  const auto activation = rule.Derive([](const Match& m) {
    return m.root().Is("Mul") ? Activation{"Swish", 1} : AsActivation(m.root());
  });

  rule.Require("target_runs_fused_operators", TargetRuns(fused, producer));
  rule.Require("no_activation_yet",
               [=](const Match& m) { return HasNoActivation(m.node(producer)); });
  rule.Require("constant_bounds", [=](const Match& m) {
    return m[activation] ? Verdict(true) : Verdict::No("a bound is not a constant float");
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    const Node& node = m.node(producer);
    // Parameters that the node has for no activation must not become this one's.
    Attributes attributes = ActivationAttributes(*m[activation]);
    for (const auto& [name, value] : node.attributes()) {
      if (!name.starts_with("activation")) attributes.Set(name, value);
    }
    return rewriter.Emit(FusedForm(node, fused), node.inputs(), attributes);
  });
  return rule;
}

}  // namespace tenon
