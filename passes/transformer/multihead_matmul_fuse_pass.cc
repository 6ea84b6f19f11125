// Attention is fused from the inside out. Its core becomes one node, its projections become one
// product, and the node then takes over the splitting and merging of heads. Whatever a model does
// in between, such as a rotation or a cache, stays and stops only the step that it is in the way
// of.

#include <optional>
#include <string>

#include "ops/tensor/reshaping.h"
#include "passes/transformer/attention_rules.h"
#include "passes/transformer/head_view.h"
#include "passes/transformer/passes.h"

namespace tenon::transformer {
namespace {

Rule ReadHeadsInPlace(size_t operand) {
  Rule rule("read_heads_in_place", Numerics::kReassociates);
  rule.Root(kMultiHeadAttention, {rule.Rest()});
  const auto source = rule.Derive([=](const Match& m) { return TraceHeads(m.root(), operand); });

  rule.Where([=](const Match& m) { return m[source].has_value(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Values inputs = m.root().inputs();
    inputs[operand] = m[source]->value;
    const Attributes attributes = m.root().attributes().With({{"scale", m[source]->scale}});
    return rw.Emit(kMultiHeadAttention, inputs, WithLayout(attributes, operand, m[source]->layout));
  });
  return rule;
}

std::optional<std::string> AxesAfterTranspose(const std::string& axes, const Node& transpose) {
  std::string moved;
  for (const int64_t axis : TransposePermutation(transpose, std::ssize(axes))) moved += axes[axis];
  return moved.back() == 'd' ? std::optional(moved) : std::nullopt;
}

// The axes that give `shape` with the elements in the same order.
std::optional<std::string> AxesAfterReshape(const std::string& axes, const Type& y,
                                            const Type& reshaped) {
  if (axes.find('h') == std::string::npos) return std::nullopt;
  const Dims sizes = HeadShape({axes}, y);
  const auto size_of = [&](char letter) { return sizes[kHeadAxes.find(letter)]; };
  const auto order = [&](std::string letters) {
    std::erase_if(letters, [&](char letter) { return size_of(letter) == 1; });
    return letters;
  };
  for (const std::string candidate : {"bsd", "sbd", "sd", "bhsd", "bshd"}) {
    Dims shape;
    for (const char letter : candidate) shape.push_back(size_of(letter));
    std::string spelt_out = candidate;
    if (candidate.size() < kHeadAxes.size()) {
      spelt_out.insert(candidate.size() - 1, "h");
      shape.back() = size_of('h') * size_of('d');
    }
    if (reshaped.shape == shape && order(spelt_out) == order(axes) && shape.back().IsNumber() &&
        shape.back() != 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

Rule WriteHeadsInPlace() {
  Rule rule("write_heads_in_place", Numerics::kExact);
  const NodeVar attention = rule.Node(kMultiHeadAttention, {rule.Rest()});
  rule.Root("Transpose", {attention});
  // Heads that were folded into the batch come out of the core by two reshapes.
  const auto reshape = [&](Var operand) {
    return rule.Node(Trait::kReshapes, {operand, rule.Rest()});
  };
  rule.Root(reshape(rule.AnyOf({attention, reshape(reshape(attention))})));
  const auto axes = rule.Derive([=](const Match& m) {
    const std::string& before = ResultAxes(m.node(attention));
    return m.root().Is("Transpose")
               ? AxesAfterTranspose(before, m.root())
               : AxesAfterReshape(before, m[attention]->type(), m.root().output()->type());
  });

  rule.Where([=](const Match& m) { return m[axes].has_value(); });
  rule.Replace([=](const Match& m, Rewriter& rw) -> const Node& {
    return rw.Clone(m.node(attention), m.node(attention).inputs(), {{"y_axes", *m[axes]}});
  });
  return rule;
}

}  // namespace

PassDef MultiheadMatmulFusePass() {
  return PassDef("multihead_matmul_fuse_pass",
                 "Fuses attention, with any scale, masks and grouping of heads, and makes one "
                 "product of the projections that share an input.")
      .Example("Merge(Softmax(Split(x Wq) Split(x Wk)^T * scale + mask) Split(x Wv))",
               "qkv = x [Wq Wk Wv]; tenon.MultiHeadAttention(qkv, qkv, qkv, mask)")
      .Applies({AttentionCore(), FromStandardAttention(), MergeProjections(),
                ReadHeadsInPlace(kQueries), ReadHeadsInPlace(kKeys), ReadHeadsInPlace(kValues),
                WriteHeadsInPlace()});
}

}  // namespace tenon::transformer
