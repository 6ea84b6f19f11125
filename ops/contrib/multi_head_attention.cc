// com.microsoft.MultiHeadAttention. The ranks of its first operands tell where the heads lie:
//
//   query [b, s, h * d]      key and value [b, s, h * d], or [b, h, s, d] as a cache has them
//   query [b, s, h * d]      key [b, s, h, 2, d], which holds the values too
//   query [b, s, h, 3, d]    which holds the keys and the values too

#include <array>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/heads.h"
#include "ops/contrib/key_mask.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

constexpr size_t kBias = 3, kMask = 4, kScoreBias = 5, kPastKey = 6, kPastValue = 7,
                 kPastLength = 8, kCacheIndirection = 9;

// The operand that holds the queries, the keys or the values.
size_t HolderOf(const Node& node, size_t part) {
  while (!node.input(part)) --part;
  return part;
}

// How many of the three that operand holds.
int64_t PartsIn(const Node& node, size_t holder) {
  return node.input(holder + 1) || holder == kValues ? 1 : 3 - static_cast<int64_t>(holder);
}

// [batch, heads, sequence, depth].
Dims ShapeOfPart(const TypeContext& context, size_t part, int64_t heads) {
  const size_t holder = HolderOf(context.node(), part);
  if (const int64_t parts = PartsIn(context.node(), holder); parts > 1) {
    const Dims x = nn::MatchShape(context, holder, "a packed operand", {{}, {}, heads, parts, {}});
    return {x[0], heads, x[1], x[4]};
  }
  const int64_t rank = context.In(part).rank();
  if (part != kQueries && (rank < 0 || rank == 4)) {
    return nn::MatchShape(context, part, "a cached key or value", {{}, heads, {}, {}});
  }
  const Dims x = nn::MatchShape(context, part, "the query, key or value", Dims(3));
  return {x[0], heads, x[1], nn::Divided(x[2], "a width", heads)};
}

void CheckOperands(const Node& node) {
  if (node.input(kValues) && !node.input(kKeys)) throw InvalidArgument("its value has no key");
  if (!node.input(kPastKey) != !node.input(kPastValue)) {
    throw InvalidArgument("past_key and past_value must be given together");
  }
}

void Types(TypeContext& context) {
  const DType dtype =
      nn::FloatDType(context, {kQueries, kKeys, kValues, kBias, kScoreBias, kPastKey, kPastValue});
  const int64_t heads = nn::BoundedInt(context.node(), "num_heads", 1, HeadLayout::kLargest);
  std::array<Dims, 3> shapes;
  for (const size_t part : {kQueries, kKeys, kValues}) {
    shapes[part] = ShapeOfPart(context, part, heads);
    shapes[part][0] = MergeDims(shapes[kQueries][0], shapes[part][0], "the batch sizes");
  }
  auto& [q, k, v] = shapes;
  k[3] = MergeDims(q[3], k[3], "the depths of queries and keys");
  k[2] = v[2] = MergeDims(k[2], v[2], "the numbers of keys and values");
  nn::MatchShape(context, kBias, "the bias", {(q[3] + k[3] + v[3]) * heads});
  context.SetTensor(0, dtype, Dims{q[0], q[2], v[3] * heads});

  const bool shared = context.Has(kPastLength);
  for (const size_t part : {kKeys, kValues}) {
    Dims& present = shapes[part];
    if (const size_t past = kPastKey + part - kKeys; context.Has(past)) {
      const Dim rows = nn::MatchShape(context, past, "the past", {q[0], heads, {}, present[3]})[2];
      present[2] = shared ? rows : rows + present[2];
    }
    context.SetTensor(part, dtype, present);
  }
  const Dims scores = {q[0], heads, q[2], shared ? Dim() : k[2]};
  CheckMasks(context, kMask, kScoreBias, scores);
  context.SetTensor(3, dtype, scores);
}

// A cached key or value has had its bias.
Heads PartOf(Emitter& e, const Node& node, size_t part) {
  const size_t holder = HolderOf(node, part);
  Expr x = e.Use(node.input(holder));
  const Expr bias = e.Use(node.input(kBias));
  if (PartsIn(node, holder) > 1) {
    if (bias) throw Unimplemented("a bias for packed keys and values is not supported");
    return Heads::Whole(x.At(3, static_cast<int64_t>(part - holder)).Transpose({0, 2, 1, 3}));
  }
  if (x.rank() == 4) return Heads::Whole(x);
  const int64_t width = x.FixedSize(2), heads = node.Int("num_heads");
  if (bias) {
    const int64_t first = e.Use(node.input(kQueries)).FixedSize(2) * static_cast<int64_t>(part);
    x = x + bias.Slice(0, first, first + width);
  }
  return Heads::InColumns(x, 0, heads, width / heads);
}

Values Decompose(GraphBuilder& builder, const Node& node) {
  if (node.input(kPastLength) || node.input(kCacheIndirection)) {
    throw Unimplemented("past_sequence_length and cache_indirection are not supported");
  }
  Emitter e(builder, {.constants = true});
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const Heads q = PartOf(e, node, kQueries);
  Heads k = PartOf(e, node, kKeys), v = PartOf(e, node, kValues);
  Lengths lengths = {in(kQueries).Size(0), q.Length(), {}, {}};
  if (in(kPastKey)) {
    k = k.After(in(kPastKey));
    v = v.After(in(kPastValue));
    lengths.past = in(kPastKey).Size(2);
  }
  lengths.keys = k.Length();

  const double scale = ScaleOf(node, q.Depth());
  const DType dtype = nn::KnownDType(*node.input(kQueries));
  const Expr bias = in(kScoreBias), mask = AdditiveMask(node, in(kMask), lengths, dtype);
  Values results = {MaskedScores(node, bias, mask).Attend(q, k, v, scale).value()};
  if (node.output(1)) results.push_back(k.Separated().value());
  if (node.output(2)) results.push_back(v.Separated().value());
  if (node.output(3)) {
    Expr shown = Apply("MatMul", {q.Separated(), k.Separated().Transpose({0, 1, 3, 2})}) * scale;
    if (bias) shown = shown + bias;
    if (mask) shown = shown + mask;
    results.push_back(shown.value());
  }
  return results;
}

}  // namespace

void AddMultiHeadAttention(OpRegistry& ops) {
  WithAttentionAttributes(Define(ops, "MultiHeadAttention"))
      .Inputs(1, kCacheIndirection + 1)
      .Outputs(1, 4)
      .Form(CheckOperands)
      .Types(Types)
      .Decomposes(Decompose)
      .Implements(PrecisionRole::kProduct)
      .Doc("Self- or cross-attention of given queries, keys and values, perhaps after a past.");
}

}  // namespace tenon::contrib
