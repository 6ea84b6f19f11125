// An inverted residual block widens its image several times over, only for a depthwise convolution
// to read each element a few times. Made a part at a time, the wide images never leave the cache.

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

Verdict EndAlike(const Node& earlier, const Node& later) {
  const Activation first = FusedActivation(earlier), second = FusedActivation(later);
  if (ActivationAttributes(first) == ActivationAttributes(second)) return true;
  return Verdict::No(
      Format("the first ends in {}, and the second in another {}", first.op, second.op));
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
  rule.Require("same_activation",
               [=](const Match& m) { return EndAlike(m.node(expand), m.root()); });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Attributes attributes = m.root().attributes();
    attributes.Erase("winograd");
    return rewriter.Emit("tenon.ExpandedDepthwise", {m[x], m[w1], m[b1], m[w2], m[b2]}, attributes);
  });
  return rule;
}

Rule DepthwiseThenProject() {
  Rule rule("depthwise_then_project", Numerics::kReassociates);
  const Var x = rule.Value("x"), w1 = rule.Value("w1"), b1 = rule.OptionalValue("b1");
  const Var w2 = rule.Value("w2"), b2 = rule.OptionalValue("b2");
  const Var w3 = rule.Value("w3"), b3 = rule.OptionalValue("b3");
  const Var residual = rule.OptionalValue("residual");
  const Var filtered = rule.AnyOf({rule.Node("tenon.ExpandedDepthwise", {x, w1, b1, w2, b2}),
                                   rule.Node("tenon.FusedConv", {x, w2, b2})});
  rule.Root({"Conv", "tenon.FusedConv"}, {filtered, w3, b3, residual});

  const auto activates = [](const Node& conv) {
    return !conv.Is("Conv") && !FusedActivation(conv).op.empty();
  };
  rule.Where([=](const Match& m) {
    return m.target().name == "cpu" && m[x]->dtype() == DType::kFloat32 && IsPointwise(m.root()) &&
           (m.Has(w1) || IsDepthwise(m.node(filtered)));
  });
  rule.Require("constant_weights", IsConstant({w2, w3}));
  rule.Require("same_activation", [=](const Match& m) {
    return activates(m.root()) ? EndAlike(m.node(filtered), m.root()) : Verdict(true);
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Attributes attributes = m.node(filtered).attributes();
    attributes.Erase("winograd");
    if (activates(m.root())) attributes.Set("activates_projection", 1);
    return rewriter.Emit("tenon.ExpandedDepthwise",
                         {m[x], m[w1], m[b1], m[w2], m[b2], m[w3], m[b3], m[residual]}, attributes);
  });
  return rule;
}

}  // namespace

PassDef CpuExpandDepthwiseFusePass() {
  return PassDef("cpu_expand_depthwise_fuse_pass",
                 "Runs a depthwise convolution and the 1 by 1 convolutions around it in cache.")
      .Example("tenon.FusedConv<group = C>(tenon.FusedConv(x, w1, b1), w2, b2)",
               "tenon.ExpandedDepthwise(x, w1, b1, w2, b2)")
      .Applies({ExpandThenDepthwise(), DepthwiseThenProject()});
}

}  // namespace tenon
