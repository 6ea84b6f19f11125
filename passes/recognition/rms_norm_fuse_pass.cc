//   y = x / sqrt(mean(x^2) + epsilon) * scale,  over the last axes of x

#include "passes/recognition/norm_formula.h"
#include "passes/recognition/norm_parameters.h"
#include "passes/recognition/passes.h"

namespace tenon::recognition {
namespace {

Rule RmsNorm() {
  NormFormula rule("rms_norm", "RMSNormalization");
  rule.Root(rule.Rescaled(rule.x(), rule.DeviationOf(rule.Mean(rule.Square(rule.x())))));
  return rule.Finish();
}

}  // namespace

PassDef RmsNormFusePass() {
  return PassDef("rms_norm_fuse_pass", "Finds root-mean-square normalisation, with its scale.")
      .Example("x / Sqrt(ReduceMean(x * x) + epsilon) * scale", "RMSNormalization(x, scale)")
      .Applies(WithParameterRules({RmsNorm()}, "RMSNormalization"));
}

}  // namespace tenon::recognition
