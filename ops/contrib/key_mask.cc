#include "ops/contrib/key_mask.h"

#include <algorithm>

#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

// [batch, keys]. A list of any other length than twice the batch has no starts.
Expr WithinBounds(const Expr& bounds, const Lengths& lengths) {
  Emitter& e = bounds.emitter();
  const Expr keys = lengths.keys.Iota(), wide = bounds.Cast(DType::kInt64);
  const std::optional<Dims>& batch = lengths.batch.value()->type().elements;
  if (batch && batch->front() == bounds.dim(0)) return keys < wide.Unsqueeze({1});
  const Expr entries = lengths.batch.Iota().Unsqueeze({1});
  const Expr has_starts = Apply("Equal", {bounds.Size(0), lengths.batch * 2}).Cast(DType::kInt64);
  const Expr places = entries + lengths.batch * has_starts;
  const Expr starts = wide.Gather(0, places) * has_starts;
  const Expr before_end = keys < wide.Gather(0, entries);
  return before_end & (keys > starts - e.Scalar(DType::kInt64, 1));
}

// [batch, 1, queries or 1, keys].
Expr Seen(const Expr& mask, const Lengths& lengths) {
  if (mask.rank() == 1) return WithinBounds(mask, lengths).Unsqueeze({1, 2});
  if (mask.rank() == 3) return (mask > 0).Unsqueeze({1});
  if (mask.rank() != 2) throw Unimplemented("a mask of rank {} is not supported", mask.rank());
  // A mask that is broadcast over the keys is ignored.
  const Expr seen = mask > 0;
  return (seen | mask.Size(1).Apply("Equal", {1})).Unsqueeze({1, 2});
}

// [queries, keys]. The last query sees every key, even if there are more new keys than queries.
Expr InFuture(const Lengths& lengths) {
  const Expr queries = lengths.queries.Iota().Unsqueeze({1});
  const Expr places = lengths.past ? queries + lengths.past : queries;
  const Expr later = lengths.keys.Iota() > places;
  return later & (queries < lengths.queries - 1);
}

}  // namespace

OpDef& WithAttentionAttributes(OpDef& def) {
  return def.RequiredAttr("num_heads", Attribute::Kind::kInt)
      .Attr("scale", 0.0)
      .Attr("unidirectional", 0)
      .Attr("mask_filter_value", -10000.0)
      .Implements(RoundingRule{NoiseFlow::kMixes});
}

void CheckMasks(const TypeContext& context, size_t mask, size_t bias, const Dims& scores) {
  nn::CheckDType(context, mask, "the mask", {DType::kInt32});
  const int64_t rank = context.Has(mask) ? context.In(mask).rank() : -1;
  if (rank == 2) nn::CheckBroadcastsTo(*context.In(mask).shape, "the mask", {scores[0], scores[3]});
  if (rank == 3) nn::MatchShape(context, mask, "the mask", {scores[0], scores[2], scores[3]});
  if (!context.Has(bias)) return;
  const Dims shape = nn::MatchShape(context, bias, "attention_bias", Dims(4));
  nn::CheckBroadcastsTo(shape, "attention_bias", scores);
}

Expr AdditiveMask(const Node& node, const Expr& mask, const Lengths& lengths, DType dtype) {
  Emitter& e = lengths.keys.emitter();
  const bool causal = node.Int("unidirectional") == 1;
  if (!mask && !causal) return {};
  Expr result = e.Scalar(dtype, 0);
  if (mask) {
    const double filter = std::max<double>(node.Float("mask_filter_value"), Lowest(dtype));
    result = Where(Seen(mask, lengths), result, filter);
  }
  return causal ? Where(InFuture(lengths), Lowest(dtype), result) : result;
}

Scores MaskedScores(const Node& node, const Expr& bias, const Expr& additive_mask) {
  Scores scores;
  if (bias) scores.Step("Add", {bias});
  if (!additive_mask) return scores;
  // ONNX Runtime adds in float32, where a value beyond float16 swallows the score. The lowest
  // float16 would not, so it replaces the score.
  if (const double lowest = Lowest(additive_mask.dtype());
      node.Float("mask_filter_value") < lowest) {
    scores.Step("Keep", {additive_mask > lowest, lowest});
  } else {
    scores.Step("Add", {additive_mask});
  }
  return scores;
}

}  // namespace tenon::contrib
