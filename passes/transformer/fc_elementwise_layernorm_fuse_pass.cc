//   normalise(x w + b + residual)
// The residual is added as the product is written, which saves a pass over both. The Add and the
// normalisation may still be two nodes, or skip_layernorm_fuse_pass may have made them one.

#include "passes/transformer/norm_of_sum.h"
#include "passes/transformer/passes.h"
#include "rewrite/conditions.h"
#include "support/errors.h"

namespace tenon::transformer {
namespace {

constexpr std::string_view kFused = "tenon.FullyConnectedLayerNorm";

struct Layer {
  explicit Layer(Rule& rule)
      : x(rule.Value("x")),
        w(rule.Value("w")),
        b(rule.OptionalValue("b")),
        residual(rule.Value("the residual")),
        node(rule.Node({"tenon.FullyConnected", "MatMul"}, {x, w, b})) {
    rule.Where(AllOf({IsConstant({w}), HasRank(w, 2)}));
  }

  void AddConditions(Rule& rule) const {
    rule.Require("no_activation", [*this](const Match& m) {
      return m.node(node).Is("MatMul") ? Verdict(true) : AttrIs(node, "activation", "")(m);
    });
    rule.Require("residual_shape", HasSameShape(residual, node));
    rule.Require("product_stays_inside", [*this](const Match& m) -> Verdict {
      if (m[node]->use_count() == 1) return true;
      return Verdict::No(Format("'{}' has another reader", m[node]->name()));
    });
  }

  Values Operands(const Match& m) const { return {m[x], m[w], m[b], m[residual]}; }

  Var x, w, b, residual;
  NodeVar node;
};

Rule FromAdd() {
  Rule rule("fc_add_layernorm", Numerics::kReassociates);
  const Layer layer(rule);
  const NormOfSum norm(rule, rule.Node("Add", {layer.node, layer.residual}));

  layer.AddConditions(rule);
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return norm.Fuse(m, rw, kFused, layer.Operands(m)); });
  return rule;
}

Rule FromSkipLayerNorm() {
  Rule rule("fc_skip_layernorm", Numerics::kReassociates);
  const Layer layer(rule);
  const Var scale = rule.Value("the scale"), bias = rule.OptionalValue("the bias");
  rule.Root("tenon.SkipLayerNorm", {scale, bias, layer.node, layer.residual});
  rule.Root("tenon.SkipLayerNorm", {scale, bias, layer.residual, layer.node});

  layer.AddConditions(rule);
  rule.Replace([=](const Match& m, Rewriter& rw) -> const Node& {
    Values inputs = layer.Operands(m);
    inputs.insert(inputs.begin(), {m[scale], m[bias]});
    return rw.EmitNode(kFused, inputs, m.root().attributes(), m.root().outputs().size());
  });
  return rule;
}

}  // namespace

PassDef FcElementwiseLayernormFusePass() {
  return PassDef("fc_elementwise_layernorm_fuse_pass",
                 "Fuses a fully connected layer, a residual Add and their normalisation.")
      .Example("LayerNormalization(tenon.FullyConnected(x, w, b) + residual, scale, bias)",
               "tenon.FullyConnectedLayerNorm(scale, bias, x, w, b, residual)")
      .Applies({FromAdd(), FromSkipLayerNorm()});
}

}  // namespace tenon::transformer
