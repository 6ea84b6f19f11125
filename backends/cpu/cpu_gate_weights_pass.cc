// A squeeze-and-excitation block scales each channel of an image by a gate, and a 1 by 1
// convolution reads the result. For one image the gate can scale the weights, which may be far
// fewer:
//
//   Conv(x * s, w) = Conv(x, w * s), where s is [1, channels, 1, 1].

#include "backends/cpu/cpu_passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

Rule GateWeights() {
  Rule rule("gate_weights", Numerics::kReassociates);
  const Var x = rule.Value("x"), gate = rule.Value("gate"), w = rule.Value("w");
  rule.Root({"Conv", "tenon.FusedConv"}, {rule.Node("Mul", {x, gate}), w, rule.Rest()});

  rule.Where([=](const Match& m) {
    if (m.target().name != "cpu" || m[x]->dtype() != DType::kFloat32 || m[w]->rank() < 3 ||
        m[x]->rank() != m[w]->rank() || m[gate]->rank() != m[w]->rank()) {
      return false;
    }
    const Dim channels = m[w]->dim(1);
    return channels != 0 && m[x]->dim(1) == channels && m[gate]->dim(1) == channels &&
           m[gate]->type().ElementCount() == channels && m.root().Int("group") == 1 &&
           m[w]->type().ElementCount() == m[w]->dim(0) * channels && AllAre(m.root(), "pads", 0);
  });
  // The weights must now be packed on every run, too.
  rule.Require("few_weights", [=](const Match& m) {
    constexpr int64_t kLeastRatio = 8;
    const Dim weights = m[w]->type().ElementCount(), elements = m[x]->type().ElementCount();
    if (weights.IsNumber() && elements.LowerBound() >= kLeastRatio * weights.number())
      return Verdict(true);
    return Verdict::No(Format("there are {} weights, and the image has {} elements",
                              ToString(weights), ToString(elements)));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Values operands = m.root().inputs();
    operands[0] = m[x];
    operands[1] = rewriter.Emit("Mul", {m[w], m[gate]});
    return rewriter.Clone(m.root(), operands).output();
  });
  return rule;
}

}  // namespace

PassDef CpuGateWeightsPass() {
  return PassDef("cpu_gate_weights_pass",
                 "Scales the weights of a 1 by 1 convolution, and not the channels of its image.")
      .Example("Conv(x * gate, w)", "Conv(x, w * gate)")
      .Applies({GateWeights()});
}

}  // namespace tenon
