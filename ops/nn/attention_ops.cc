// Attention, and the rotation that gives its queries and keys their positions. Each takes tokens
// either as [batch, heads, sequence, size] or packed as [batch, sequence, heads * size].

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

using Kind = Attribute::Kind;

// 3, 4, or -1 if unknown.
int64_t TokenRank(const TypeContext& context, std::initializer_list<size_t> inputs) {
  const int64_t rank = KnownRank(context, inputs, 3);
  if (rank > 4) throw InvalidArgument("tokens must have rank 3 or 4, not {}", rank);
  return rank;
}

// An operand's shape as [batch, heads, sequence, size], checked against `expected` in that form.
Dims MatchTokens(const TypeContext& context, size_t input, const char* what, int64_t rank,
                 const char* heads_attribute, const Dims& expected) {
  if (rank != 3) return MatchShape(context, input, what, expected);
  if (!context.node().FindAttr(heads_attribute)) {
    throw InvalidArgument("'{}' is needed, since {} has rank 3", heads_attribute, what);
  }
  const int64_t heads = BoundedInt(context.node(), heads_attribute, 1);
  const Dims packed =
      MatchShape(context, input, what, {expected[0], expected[2], expected[3] * heads});
  return {packed[0], heads, packed[1], Divided(packed[2], "the hidden size", heads)};
}

// The mask's last size may fall short of the number of keys.
void CheckMask(const TypeContext& context, Dims scores) {
  if (!context.Has(3) || context.In(3).rank() < 1) return;
  const Dim length = context.In(3).dim(-1);
  if (!ProvablyLess(scores.back(), length)) scores.back() = length;
  CheckBroadcastsTo(*context.In(3).shape, "the mask", scores);
}

void AttentionRule(TypeContext& context) {
  BoundedInt(context.node(), "qk_matmul_output_mode", 0, 3);
  const DType dtype = FloatDType(context, {0, 1, 4});
  const DType value_dtype = FloatDType(context, {2, 5});
  if (context.Has(4) != context.Has(5)) {
    throw InvalidArgument("past_key and past_value must be given together");
  }

  const int64_t rank = TokenRank(context, {0, 1, 2});
  const Dims q = MatchTokens(context, 0, "Q", rank, "q_num_heads", Dims(4));
  const Dims k = MatchTokens(context, 1, "K", rank, "kv_num_heads", {q[0], Dim(), Dim(), q[3]});
  const Dims v = MatchTokens(context, 2, "V", rank, "kv_num_heads", {k[0], k[1], k[2], Dim()});
  const Dim& batch = v[0];
  Divided(q[1], "the number of query heads", v[1]);
  Dim past = context.Has(4) ? Dim() : Dim(0);
  past = MatchShape(context, 4, "past_key", {batch, v[1], past, k[3]})[2];
  past = MatchShape(context, 5, "past_value", {batch, v[1], past, v[3]})[2];
  const Dim keys = past + v[2];
  const Dims scores = {batch, q[1], q[2], keys};
  CheckMask(context, scores);
  CheckDType(context, 6, "nonpad_kv_seqlen", {DType::kInt64});
  MatchShape(context, 6, "nonpad_kv_seqlen", {batch});

  std::optional<Dims> y;
  if (rank == 3) y = Dims{batch, q[2], q[1] * v[3]};
  if (rank == 4) y = Dims{batch, q[1], q[2], v[3]};
  context.SetTensor(0, dtype, y);
  context.SetTensor(1, dtype, Dims{batch, v[1], keys, k[3]});
  context.SetTensor(2, value_dtype, Dims{batch, v[1], keys, v[3]});
  context.SetTensor(3, dtype, scores);
}

void RotaryEmbeddingRule(TypeContext& context) {
  context.SetTensor(0, FloatDType(context, {0, 1, 2}), context.In(0).shape);
  const Dims x = MatchTokens(context, 0, "X", TokenRank(context, {0}), "num_heads", Dims(4));
  const int64_t declared = BoundedInt(context.node(), "rotary_embedding_dim", 0);
  if (ProvablyLess(x[3], declared)) {
    throw InvalidArgument("'rotary_embedding_dim' is {}, but a head has size {}", declared,
                          ToString(x[3]));
  }
  const Dim pairs = Divided(declared == 0 ? x[3] : declared, "the rotated size", 2);
  const Dims tokens = {x[0], x[2]};
  Dims cache = context.Has(3) ? Dims{Dim(), pairs} : Dims{Dim(), Dim(), pairs};
  cache = MatchShape(context, 2, "sin_cache", MatchShape(context, 1, "cos_cache", cache));
  if (context.Has(3)) {
    CheckDType(context, 3, "position_ids", {DType::kInt64});
    CheckBroadcastsTo(MatchShape(context, 3, "position_ids", Dims(2)), "position_ids", tokens);
  } else {
    CheckBroadcastsTo({cache[0], cache[1]}, "the caches' leading part", tokens);
  }
}

}  // namespace

void AddAttentionOps(OpRegistry& ops) {
  ops.Add("Attention")
      .Since(23)
      .Inputs(3, 7)
      .Outputs(1, 4)
      .Attr("is_causal", 0)
      .OptionalAttr("kv_num_heads", Kind::kInt)
      .OptionalAttr("q_num_heads", Kind::kInt)
      .Attr("qk_matmul_output_mode", 0)
      .OptionalAttr("scale", Kind::kFloat)
      .Attr("softcap", 0.0)
      .OptionalAttr("softmax_precision", Kind::kInt)
      .Types(AttentionRule)
      .Decomposes(DecomposeAttention);
  ops.Add("RotaryEmbedding")
      .Since(23)
      .Inputs(3, 4)
      .Attr("interleaved", 0)
      .OptionalAttr("num_heads", Kind::kInt)
      .Attr("rotary_embedding_dim", 0)
      .Types(RotaryEmbeddingRule)
      .Decomposes(DecomposeRotaryEmbedding);
}

}  // namespace tenon::nn
