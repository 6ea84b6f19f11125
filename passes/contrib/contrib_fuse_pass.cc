// Writes attention, and what the opset has no operator for, as ONNX Runtime's own operators.
//
// Attention becomes its MultiHeadAttention. Its Attention, which has the projection too, multiplies
// head by head, and is slower on short sequences.
//
// That operator has no steps, only a bias for the scores. Steps that add make one, and so does a
// choice between a score s and a constant c that is low enough to swallow it:
//
//   Where(keep, s + b, c) = s + Where(keep, b, c)

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "ops/expr.h"
#include "ops/transformer/attention.h"
#include "passes/contrib/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon {
namespace {

// In float32, adding any score below 1e22 leaves this as it is.
constexpr double kSwallows = -1e30;

Dims HeadsOf(const Node& attention, size_t operand) {
  return HeadShape(LayoutOfOperand(attention, operand), attention.input(operand)->type());
}

Verdict HasSideBySideHeads(const Node& attention) {
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const auto& [axes, columns, repeats] = LayoutOfOperand(attention, operand);
    const bool in_columns = (axes == "bsd" || axes == "sbd") && columns.depth > 0 &&
                            (columns.heads == 1 || columns.step == columns.depth);
    const bool cached = operand != kQueries && axes == kHeadAxes && columns.depth == 0;
    if (repeats == 1 && (in_columns || cached) &&
        (operand != kValues || cached == (LayoutOfOperand(attention, kKeys).axes == kHeadAxes))) {
      continue;
    }
    return Verdict::No(Format("ONNX Runtime cannot read the heads of '{}' where they lie",
                              attention.input(operand)->name()));
  }
  const std::string& axes = ResultAxes(attention);
  if (axes.find('h') == std::string::npos) return true;
  return Verdict::No(Format("the result has the axes '{}', with the heads apart", axes));
}

// Only the batch of a self-attention may be stretched, by its masks.
Verdict BroadcastsNothing(const Node& attention) {
  const Dims q = HeadsOf(attention, kQueries), k = HeadsOf(attention, kKeys),
             v = HeadsOf(attention, kValues);
  const std::string& axes = ResultAxes(attention);
  const auto result = [&](char letter) {
    return attention.output()->dim(static_cast<int64_t>(axes.find(letter)));
  };
  if (q[0] == k[0] && q[0] == v[0] && q[1] == k[1] && q[1] == v[1] && result('s') == q[2] &&
      result('d') == q[1] * v[3]) {
    return true;
  }
  return Verdict::No(Format("queries of {} may be broadcast against keys of {} or against a mask",
                            ToString(q), ToString(k)));
}

Verdict StepsMakeBias(const Node& attention) {
  for (const ScoreStep& step : ScoreSteps(attention)) {
    const bool chooses = step.op == "Keep" || step.op == "Drop";
    const Value* fill = attention.input(step.first_operand + 1);
    if (step.op != "Add" && !(chooses && SplatValue(fill).value_or(0) <= kSwallows))
      return Verdict::No(Format("its step {} is not the addition of a bias", step.op));
    for (size_t i = 0; i < step.operand_count; ++i) {
      const Value& operand = *attention.input(step.first_operand + i);
      const bool by_head = operand.rank() >= 3 && operand.dim(-3) != 1;
      if (operand.rank() >= 0 && !(by_head && attention.Int("nans_to_zero") != 0)) continue;
      return Verdict::No(Format("'{}' may hide every key from one head alone", operand.name()));
    }
  }
  return true;
}

// qkv = product + bias, of which attention reads all columns in order and nothing else reads any.
struct Projection {
  Value* product;
  Value* bias;
};

std::optional<Projection> ProjectionOf(const Node& attention) {
  const Value* qkv = attention.input(kQueries);
  int64_t width = 0;
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const HeadLayout::Columns columns = LayoutOfOperand(attention, operand).columns;
    if (attention.input(operand) != qkv || columns.first != width) return std::nullopt;
    width += columns.depth * columns.heads;
  }
  const Node* add = qkv->ProducedBy("Add");
  if (!add || qkv->use_count() != 3) return std::nullopt;
  const size_t side = add->input(0)->constant() ? 0 : 1;
  const Projection projection = {add->input(1 - side), add->input(side)};
  const bool by_column =
      projection.bias->type().shape == Dims{width} && projection.product->dim(-1) == width;
  return by_column ? std::optional(projection) : std::nullopt;
}

// [batch or 1, heads or 1, queries, keys]; left out if there are no steps.
Expr BiasOf(const Node& attention, const Expr& queries, const Expr& keys) {
  Emitter& e = queries.emitter();
  Expr bias;
  for (const ScoreStep& step : ScoreSteps(attention)) {
    const Expr first = e.Use(attention.input(step.first_operand));
    const Expr fill = e.Use(attention.input(step.first_operand + 1));
    if (step.op == "Add") {
      bias = bias ? bias + first : first;
    } else {
      const Expr kept = bias ? bias : Expr(0);
      bias = step.op == "Keep" ? Where(first, kept, fill) : Where(first, fill, kept);
    }
  }
  return bias ? bias.Apply("Expand", {e.List({1, 1, queries.Size(1), keys.Size(-2)})}) : bias;
}

Value* EmitAttention(Rewriter& rw, const Node& node) {
  Emitter e(rw);
  const std::optional<Projection> projection = ProjectionOf(node);
  Exprs parts;
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const auto& [axes, columns, repeats] = LayoutOfOperand(node, operand);
    Expr x = e.Use(projection ? projection->product : node.input(operand));
    const int64_t width = columns.depth * columns.heads;
    if (width > 0 && x.dim(2) != width) x = x.Slice(2, columns.first, columns.first + width);
    parts.push_back(axes == "sbd" ? x.Transpose({1, 0, 2}) : x);
  }
  const Expr bias = BiasOf(node, parts[kQueries], parts[kKeys]);
  for (Expr& part : parts) {
    if (!bias || Broadcast(part.dim(0), bias.dim(0)) == part.dim(0)) continue;
    Exprs sizes(part.rank(), 1);
    sizes[0] = bias.Size(0);
    part = part.Apply("Expand", {e.List(sizes)});
  }

  const Expr shift = projection ? e.Use(projection->bias) : Expr();
  Expr y =
      Apply("com.microsoft.MultiHeadAttention", {parts[0], parts[1], parts[2], shift, {}, bias},
            {{"num_heads", HeadsOf(node, kQueries)[1].number()}, {"scale", node.Float("scale")}});
  if (bias && node.Int("nans_to_zero") != 0) {
    const Expr best = bias.Reduce("ReduceMax", {1, 3}).Unsqueeze({2});
    y = Where(best.Apply("Equal", {-INFINITY}), 0, y);
  }
  const std::string& axes = ResultAxes(node);
  return (axes == "sbd" ? y.Transpose({1, 0, 2}) : axes == "sd" ? y.Squeeze({0}) : y).value();
}

Rule Attention() {
  Rule rule("attention", Numerics::kReassociates);
  const NodeVar y = rule.Root(kMultiHeadAttention, {rule.Rest()});

  // A scale of 0 would ask ONNX Runtime for its default.
  rule.Where([=](const Match& m) {
    return m[y]->dtype() == DType::kFloat32 && m.root().Float("scale") != 0;
  });
  rule.Require("heads_side_by_side", [](const Match& m) { return HasSideBySideHeads(m.root()); });
  rule.Require("same_sizes", [](const Match& m) { return BroadcastsNothing(m.root()); });
  rule.Require("steps_make_bias", [](const Match& m) { return StepsMakeBias(m.root()); });
  rule.Replace([](const Match& m, Rewriter& rw) { return EmitAttention(rw, m.root()); });
  return rule;
}

// Export would spell these out, and ONNX Runtime does not recognise every spelling.
Rule MissingFromOpset() {
  Rule rule("missing_from_opset", Numerics::kExact);
  const NodeVar y = rule.Root({"Gelu", "RMSNormalization"}, {rule.Rest()});
  const auto op = rule.Derive([](const Match& m) -> std::string {
    if (!m.root().Is("Gelu")) return "SimplifiedLayerNormalization";
    return m.root().String("approximate") == "tanh" ? "com.microsoft.FastGelu"
                                                    : "com.microsoft.Gelu";
  });

  rule.Where([=](const Match& m) {
    const Target::WriteCheck& opset_has = m.target().write_check;
    return m[y]->dtype() == DType::kFloat32 && m.target().operators.contains(m[op]) &&
           !opset_has(m.model(), m.root().op().id, DType::kFloat32, {});
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit(m[op], m.root().inputs(),
                   m.root().Is("Gelu") ? Attributes() : m.root().attributes());
  });
  return rule;
}

}  // namespace

PassDef ContribFusePass() {
  return PassDef("contrib_fuse_pass",
                 "Writes fused attention as ONNX Runtime's MultiHeadAttention. A GELU "
                 "or an RMS normalisation that the opset lacks becomes its operator too.")
      .Example("tenon.MultiHeadAttention(q, k, v, mask)",
               "com.microsoft.MultiHeadAttention(q, k, v, attention_bias=Expand(mask))")
      .Applies({Attention(), MissingFromOpset()});
}

}  // namespace tenon
