// An inverted residual block widens its image several times over, only for a depthwise convolution
// to read each element a few times. Made a row at a time, the wide image never leaves the cache.

#include "backends/cpu/cpu_passes.h"
#include "ops/fused/activation.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool IsPointwise(const Node& conv) {
  const Value& w = *conv.input(1);
  return w.rank() == 4 && w.dim(2) == 1 && w.dim(3) == 1 && conv.Int("group") == 1 &&
         AllAre(conv, "strides", 1) && AllAre(conv, "pads", 0);
}

bool IsDepthwise(const Node& conv) {
  const Value& w = *conv.input(1);
  return w.rank() == 4 && w.dim(0) == conv.Int("group") && w.dim(1) == 1 &&
         AllAre(conv, "dilations", 1);
}

Rule ExpandThenDepthwise() {
  Rule rule("expand_then_depthwise", Numerics::kReassociates);
  const Var x = rule.Value("x"), w1 = rule.Value("w1"), b1 = rule.OptionalValue("b1");
  const Var w2 = rule.Value("w2"), b2 = rule.OptionalValue("b2");
  const NodeVar expand = rule.Node("tenon.FusedConv", {x, w1, b1});
  rule.Root("tenon.FusedConv", {expand, w2, b2});

  rule.Where([=](const Match& m) {
    return m.target().name == "cpu" && m[x]->dtype() == DType::kFloat32 &&
           IsPointwise(m.node(expand)) && IsDepthwise(m.root());
  });
  rule.Require("constant_weights", IsConstant({w1, w2}));
  rule.Require("same_activation", [=](const Match& m) {
    const Activation first = FusedActivation(m.node(expand)), second = FusedActivation(m.root());
    if (ActivationAttributes(first) == ActivationAttributes(second)) return Verdict(true);
    return Verdict::No(
        Format("the first ends in {}, and the second in another {}", first.op, second.op));
  });
  // Every row reads them all. Layers with more come late, where the image is in cache anyway.
  rule.Require("few_weights", [=](const Match& m) {
    constexpr int64_t kMostWeights = 8192;
    const int64_t count = m.Constant(w1).size();
    return count <= kMostWeights ? Verdict(true) : Verdict::No(Format("w1 has {}", count));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Attributes attributes = m.root().attributes();
    attributes.Erase("winograd");
    return rewriter.Emit("tenon.ExpandedDepthwise", {m[x], m[w1], m[b1], m[w2], m[b2]}, attributes);
  });
  return rule;
}

}  // namespace

PassDef CpuExpandDepthwiseFusePass() {
  return PassDef("cpu_expand_depthwise_fuse_pass",
                 "Runs a 1 by 1 convolution and the depthwise one after it row by row, in cache.")
      .Example("tenon.FusedConv<group = C>(tenon.FusedConv(x, w1, b1), w2, b2)",
               "tenon.ExpandedDepthwise(x, w1, b1, w2, b2)")
      .Applies({ExpandThenDepthwise()});
}

}  // namespace tenon
