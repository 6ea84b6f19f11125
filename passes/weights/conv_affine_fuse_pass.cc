// A scale s and a shift t per channel move into a convolution or a normalisation next to them:
//   Conv(x, w, b) * s + t = Conv(x, w * s, b * s + t)          and so for a norm's scale and bias
//   Conv(x * s + t, w, b) = Conv(x, w * s, b + sum(w * t))     t only if no tap lies on padding
//   BatchNormalization(x * s + t, gamma, beta, mean) = the same of (x, gamma * s, beta, (mean-t)/s)
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "passes/weights/absorb.h"
#include "passes/weights/passes.h"
#include "support/make_error.h"

namespace tenon {
namespace weights {
namespace {

Rule StepBeforeBatchNorm() {
  Rule rule("step_before_batch_norm", Numerics::kReassociates);
  const Var x = rule.Value("x"), gamma = rule.Value("gamma"), beta = rule.Value("beta");
  const Var mean = rule.Value("mean"), variance = rule.Value("variance");
  const Var step = MatchStep(rule, x, {.arithmetic = true, .batch_norm = false});
  RequireAffineBatchNorm(rule,
                         rule.Root("BatchNormalization", {step, gamma, beta, mean, variance}));

  const auto affine = rule.Derive([=](const Match& m) -> std::optional<Affine> {
    if (m.Constant(gamma).size() != m.Constant(mean).size()) return std::nullopt;
    return ReadAffine(m.node(step), *m[x], {1, m.Constant(gamma).size()});
  });
  const auto folded = rule.Derive([=](const Match& m) {
    std::vector<double> means = m.Doubles(mean);
    for (size_t c = 0; c < means.size(); ++c)
      means[c] = (means[c] - m[affine]->shift[c]) / m[affine]->scale[c];
    return std::pair(ScaleWeights(m.Constant(gamma), {.rows = std::ssize(means)}, Side::kOutput,
                                  m[affine]->scale),
                     FiniteList(m[mean]->dtype(), means));
  });
  rule.Require("per_channel", [=](const Match& m) {
    return m[affine] ? true : NotPerChannel(m.node(step), *m[x]);
  });
  rule.Require("fits_type", [=](const Match& m) -> Verdict {
    for (const double shift : m[affine]->shift) {
      if (Swamps(shift, m[mean]->dtype()))
        return Verdict::No(Format("a shift by {:.6g} would swamp the mean", shift));
    }
    if (m[folded].first.defined() && m[folded].second.defined()) return true;
    return Verdict::No(Format("the new scale or mean would overflow or underflow {}",
                              ToString(m[gamma]->dtype())));
  });
  rule.Require("no_cancellation", [=](const Match& m) {
    const std::vector<double> gammas = m.Doubles(gamma), variances = m.Doubles(variance);
    double largest = 0;
    for (size_t c = 0; c < std::min(gammas.size(), variances.size()); ++c) {
      const double deviation = std::sqrt(variances[c] + m.root().Float("epsilon"));
      largest = std::max(largest, std::abs(m[affine]->shift[c] * gammas[c] / deviation));
    }
    return StaysSmall(largest);
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Value* new_gamma = rw.Constant(m[folded].first, m[gamma]->name());
    Value* new_mean = rw.Constant(m[folded].second, m[mean]->name());
    return rw.Clone(m.root(), {m[x], new_gamma, m[beta], new_mean, m[variance]}).output();
  });
  return rule;
}

Rules ConvAffineRules() {
  const OpNames convolutions = {"Conv", "ConvTranspose"};
  const OpNames norms = {"BatchNormalization", "GroupNormalization", "InstanceNormalization",
                         "LayerNormalization"};
  const StepKinds arithmetic = {.arithmetic = true, .batch_norm = false};
  const StepKinds any = {.arithmetic = true, .batch_norm = true};
  return {Absorb({"step_after_conv", convolutions, Side::kOutput, arithmetic}),
          Absorb({"step_before_conv", convolutions, Side::kInput, any}),
          Absorb({"step_after_norm", norms, Side::kOutput, any}), StepBeforeBatchNorm()};
}

}  // namespace
}  // namespace weights

PassDef ConvAffineFusePass() {
  return PassDef("conv_affine_fuse_pass",
                 "Folds a scale or a shift per channel into the convolution or the normalisation "
                 "next to it.")
      .Example("Add(Conv(Mul(x, s), w), t)", "Conv(x, w', t)")
      .Applies(weights::ConvAffineRules());
}

}  // namespace tenon
