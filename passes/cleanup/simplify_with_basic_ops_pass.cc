// Identity does nothing, and neither does Dropout at inference, when its mask is all true.
#include "passes/cleanup/passes.h"
#include "passes/cleanup/queries.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace cleanup {
namespace {

// A file gives each output a name of its own, which an input, a captured value or another output
// can only get through an Identity.
Verdict CanTakeOutputName(const Value& x, const Value& result) {
  if (!result.IsOutput()) return true;
  for (const Use& use : result.uses()) {
    if (!use.user().IsReturn()) continue;
    const bool own = x.constant() || (x.producer() && x.graph() == &use.user().graph());
    if (own && !x.IsOutput()) continue;
    return Verdict::No(Format("it gives the output '{}' the value of {}, which keeps its own name",
                              result.name(), Describe(x)));
  }
  return true;
}

bool MaskIsRead(const Node& dropout) {
  return dropout.output(1) && dropout.output(1)->use_count() > 0;
}

}  // namespace

Rule DropIdentity() {
  Rule rule("identity", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar identity = rule.Root("Identity", {x});
  rule.Require("not_needed_for_output",
               [=](const Match& m) { return CanTakeOutputName(*m[x], *m[identity]); });
  rule.Replace([=](const Match& m, Rewriter&) { return m[x]; });
  return rule;
}

Rule DropDropout() {
  Rule rule("dropout", Numerics::kExact);
  const Var x = rule.Value("x"), ratio = rule.OptionalValue("ratio");
  const Var training = rule.OptionalValue("training_mode");
  rule.Root("Dropout", {x, ratio, training});
  rule.Require("inference_mode", [=](const Match& m) -> Verdict {
    if (!m.Has(training) || WholeFill(m[training]) == 0 || WholeFill(m[ratio]) == 0) return true;
    return Verdict::No(Format("training_mode is {}, which may be true", Describe(*m[training])));
  });
  // Before there was a ConstantOfShape, the standard did not say what the mask is at inference.
  rule.Where([](const Match& m) {
    return MaskIsRead(m.root()) ? m.CanWrite("ConstantOfShape", DType::kInt64) : true;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) -> Values {
    if (!MaskIsRead(m.root())) return {m[x]};
    return {m[x], rw.Emit("ConstantOfShape", {rw.Emit("Shape", {m[x]})},
                          {{"value", Tensor::Full(DType::kBool, {1}, 1)}})};
  });
  return rule;
}

}  // namespace cleanup

PassDef SimplifyWithBasicOpsPass() {
  return PassDef("simplify_with_basic_ops_pass",
                 "Removes Identity, and Dropout that is not in training mode.")
      .Example("Relu(Dropout(Identity(x)))", "Relu(x)")
      .Applies({cleanup::DropIdentity(), cleanup::DropDropout()});
}

}  // namespace tenon
