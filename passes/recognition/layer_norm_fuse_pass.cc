//   y = (x - mean) / sqrt(variance + epsilon) * scale + bias,  over the last axes of x

#include "passes/recognition/norm_formula.h"
#include "passes/recognition/norm_parameters.h"
#include "passes/recognition/passes.h"

namespace tenon::recognition {
namespace {

Rule LayerNorm() {
  NormFormula rule("layer_norm", "LayerNormalization");
  const Var x = rule.x();
  const Var average = rule.Mean(x), mean = rule.LinedUp(average);
  const Var centred = rule.Node("Sub", {x, mean});
  // JAX takes the variance in one pass, and keeps rounding from making it negative.
  const Var moments = rule.Node("Sub", {rule.Mean(rule.Square(x)), rule.Square(average)});
  const Var variance =
      rule.AnyOf({rule.Mean(rule.Square(centred)), moments,
                  rule.Node("Max", {moments, rule.Number(0)}), rule.Node("Relu", {moments})});
  const NormFormula::Deviation deviation = rule.DeviationOf(variance);
  rule.Root(rule.Rescaled(centred, deviation));

  // TensorFlow multiplies out: x k + (bias - mean k), for k = scale / deviation.
  const Var k = rule.AnyOf({deviation.inverse, rule.Node("Mul", {deviation.inverse, rule.gain()})});
  const Var minus_mean_k = rule.Node("Mul", {rule.Node("Neg", {mean}), k});
  const Var shift = rule.AnyOf({rule.Node("Sub", {rule.offset(), rule.Node("Mul", {mean, k})}),
                                rule.Node("Add", {minus_mean_k, rule.offset()}), minus_mean_k});
  rule.Root("Add", {rule.Node("Mul", {k, x}), shift});
  return rule.Finish();
}

}  // namespace

PassDef LayerNormFusePass() {
  return PassDef("layer_norm_fuse_pass", "Finds layer normalisation, with its scale and bias.")
      .Example("d = x - ReduceMean(x); d / Sqrt(ReduceMean(d * d) + epsilon) * scale + bias",
               "LayerNormalization(x, scale, bias)")
      .Applies(WithParameterRules({LayerNorm()}, "LayerNormalization"));
}

}  // namespace tenon::recognition
