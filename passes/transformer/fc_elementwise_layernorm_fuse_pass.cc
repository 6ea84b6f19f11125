//   normalise(x w + b + residual)
// The residual is added as the product is written, which saves a pass over both. The Add and the
// normalisation may still be two nodes, or skip_layernorm_fuse_pass may have made them one.

#include "passes/transformer/norm_of_sum.h"
#include "passes/transformer/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::transformer {
namespace {

constexpr std::string_view kFused = "tenon.FullyConnectedLayerNorm";

// Its nodes are Shared because the sum above them may be; product_stays_inside guards them instead.
struct Layer {
  explicit Layer(Rule& rule)
      : x(rule.Value("x")),
        w(rule.Value("w")),
        b(rule.OptionalValue("b")),
        residual(rule.Value("the residual")),
        fused(rule.Shared(rule.Node("tenon.FullyConnected", {x, w, b}))),
        product(rule.Shared(rule.Node("MatMul", {x, w}))),
        result(rule.AnyOf({fused, product, rule.Shared(rule.Node("Add", {product, b}))})) {
    rule.Where(AllOf({IsConstant({w, b}), HasRank(w, 2)}));
    rule.Where(
        [*this](const Match& m) { return !m.Has(b) || m[b]->type().shape == Dims{m[w]->dim(1)}; });
  }

  void AddConditions(Rule& rule) const {
    rule.Require("no_activation", AttrIs(fused, "activation", ""));
    rule.Require("residual_shape", HasSameShape(residual, result));
    rule.Require("product_stays_inside", [*this](const Match& m) -> Verdict {
      for (const Var inner : {result, Var(product)}) {
        if (m.Has(inner) && (m[inner]->use_count() > 1 || m[inner]->graph() != &m.root().graph())) {
          return Verdict::No(Format("'{}' is needed elsewhere", m[inner]->name()));
        }
      }
      return true;
    });
  }

  Values Operands(const Match& m) const { return {m[x], m[w], m[b], m[residual]}; }

  Var x, w, b, residual;
  NodeVar fused, product;
  Var result;
};

// With `absorbed`, the layer has taken in the residual already.
Rule FromNorm(bool absorbed) {
  Rule rule(absorbed ? "fc_layernorm" : "fc_add_layernorm", Numerics::kReassociates);
  const Layer layer(rule);
  const NodeVar sum =
      absorbed ? rule.Node("tenon.FullyConnected", {layer.x, layer.w, layer.b, layer.residual})
               : rule.Node("Add", {layer.result, layer.residual});
  const NormOfSum norm(rule, sum);

  // A constant is the layer's bias.
  rule.Where([=](const Match& m) { return !m[layer.residual]->constant(); });
  if (absorbed) {
    rule.Require("no_activation", AttrIs(sum, "activation", ""));
  } else {
    layer.AddConditions(rule);
  }
  rule.Replace(
      [=](const Match& m, Rewriter& rw) { return norm.Fuse(m, rw, kFused, layer.Operands(m)); });
  return rule;
}

Rule FromSkipLayerNorm() {
  Rule rule("fc_skip_layernorm", Numerics::kReassociates);
  const Layer layer(rule);
  const Var scale = rule.Value("the scale"), bias = rule.OptionalValue("the bias");
  rule.Root("tenon.SkipLayerNorm", {scale, bias, layer.result, layer.residual});
  rule.Root("tenon.SkipLayerNorm", {scale, bias, layer.residual, layer.result});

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
      .Applies({FromNorm(/*absorbed=*/false), FromNorm(/*absorbed=*/true), FromSkipLayerNorm()});
}

}  // namespace tenon::transformer
