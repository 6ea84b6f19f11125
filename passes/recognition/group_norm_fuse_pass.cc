// The channels of a group lie together, so [N, C, ...] reshaped to [N, groups, ...] makes each
// group one instance. That normalisation's scale and bias, one per group, repeat for the group's
// channels.

#include "passes/recognition/formula.h"
#include "passes/recognition/norm_parameters.h"
#include "passes/recognition/passes.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

Tensor PerChannel(const Tensor& per_group, int64_t channels) {
  std::vector<double> values(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    values[channel] = per_group.DoubleAt(channel / (channels / per_group.size()));
  }
  return Tensor::FromDoubles(per_group.dtype(), {channels}, values);
}

Rule GroupNorm() {
  Rule rule("group_norm", Numerics::kReassociates);
  const Var x = rule.Value("x"), scale = rule.Value("the scale"), bias = rule.Value("the bias");
  const NodeVar grouped = rule.Shared(rule.Node(Trait::kReshapes, {x, rule.Rest()}));
  const NodeVar norm = rule.Node("InstanceNormalization", {grouped, scale, bias});
  const NodeVar restored = rule.Root(Trait::kReshapes, {norm, rule.Rest()});

  rule.Require("constant_parameters", IsConstant({scale, bias}));
  rule.Require("whole_groups", [=](const Match& m) -> Verdict {
    constexpr int64_t kMostChannels = int64_t{1} << 22;
    const Dim channels = m[x]->dim(1);
    if (m[grouped]->dim(0) == m[x]->dim(0) && channels.IsNumber() && channels.number() > 0 &&
        channels.number() <= kMostChannels && Mod(channels, m.Constant(scale).size()) == 0) {
      return true;
    }
    return Verdict::No(Format("{} does not group the channels of {}", ToString(m[grouped]->type()),
                              ToString(m[x]->type())));
  });
  rule.Require("shape_restored", HasSameShape(restored, x));
  RequireOperator(rule, "GroupNormalization", x);
  // The standard's function body, which runtimes expand, subtracts the square of the mean from the
  // mean of the squares. On a flat image that cancels to noise, or to a negative variance.
  rule.Require("stable_on_target", [](const Match& m) {
    return m.target().runs ? Verdict(true)
                           : Verdict::No("other runtimes lose the variance of a flat image");
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const auto per_channel = [&](Var list) {
      return rw.Constant(PerChannel(m.Constant(list), m[x]->dim(1).number()), m[list]->name());
    };
    return rw.Emit(
        "GroupNormalization", {m[x], per_channel(scale), per_channel(bias)},
        {{"num_groups", m.Constant(scale).size()}, {"epsilon", m.node(norm).Float("epsilon")}});
  });
  return rule;
}

}  // namespace

PassDef GroupNormFusePass() {
  return PassDef(
             "group_norm_fuse_pass",
             "Finds group normalisation, with its scale and bias, for a target that tenon runs.")
      .Example(
          "Reshape(InstanceNormalization(Reshape(x, [0, groups, -1])), Shape(x)) * scale + bias",
          "GroupNormalization(x, scale, bias)")
      .Applies(WithParameterRules({GroupNorm()}, "GroupNormalization"));
}

}  // namespace tenon::recognition
