#include "passes/transformer/norm_of_sum.h"

#include "passes/transformer/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::transformer {

NormOfSum::NormOfSum(Rule& rule, NodeVar sum)
    : sum_(rule.Shared(sum)),
      scale_(rule.Value("the scale")),
      bias_(rule.OptionalValue("the bias")) {
  const NodeVar norm = rule.Root({"LayerNormalization", "RMSNormalization"}, {sum, scale_, bias_});
  rule.Where(AttrIs(norm, "stash_type", DType::kFloat32));
  rule.Where([=](const Match& m) {
    return &m.node(sum).graph() == &m.root().graph() && m[sum]->dtype() == m[norm]->dtype();
  });
  RequireRunningTarget(rule);
  rule.Require("constant_parameters", IsConstant({scale_, bias_}));
  rule.Require("last_axis", [=, scale = scale_, bias = bias_](const Match& m) -> Verdict {
    const int64_t axis = m.root().Int("axis");
    const Dims row = {m[sum]->dim(-1)};
    if ((axis == -1 || axis == m[sum]->rank() - 1) && m[scale]->type().shape == row &&
        (!m.Has(bias) || m[bias]->type().shape == row)) {
      return true;
    }
    return Verdict::No(Format("it does not work on the rows of a {}, with parameters by column",
                              ToString(m[sum]->type())));
  });
  rule.Require("statistics_unused", OnlyFirstResultUsed(norm));
}

Value* NormOfSum::Fuse(const Match& m, Rewriter& rw, std::string_view op, const Values& summands,
                       const Attributes& attributes) const {
  Values inputs = {m[scale_], m[bias_]};
  inputs.insert(inputs.end(), summands.begin(), summands.end());
  Attributes all = attributes.With({{"epsilon", m.root().Float("epsilon")}});
  if (m.root().Is("RMSNormalization")) all.Set("centres", 0);
  if (m[sum_]->use_count() == 1) return rw.Emit(op, inputs, all);
  // Some reader may come before the normalisation.
  rw.SetInsertionPoint(m.node(sum_));
  const Node& fused = rw.EmitNode(op, inputs, all, 2);
  rw.ReplaceAllUses(*m[sum_], *fused.output(1));
  return fused.output();
}

}  // namespace tenon::transformer
