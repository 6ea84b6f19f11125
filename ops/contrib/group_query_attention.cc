#include "ops/contrib/group_query_attention.h"

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/heads.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "ops/rule_checks.h"
#include "support/make_error.h"

namespace tenon::gqa {
namespace {

using contrib::Heads;

void CheckOperands(const Node& node) {
  if (!node.input(kLastTokens) || !node.input(kTotalLength)) {
    throw InvalidArgument("it needs seqlens_k and total_sequence_length");
  }
  for (const size_t first : {kKey, kPastKey, kCos, kQueryNorm}) {
    if (!node.input(first) == !node.input(first + 1)) continue;
    throw InvalidArgument("operands {} and {} must be given together", first, first + 1);
  }
  if (node.Int("do_rotary") == 1 && !node.input(kCos)) {
    throw InvalidArgument("'do_rotary' needs cos_cache and sin_cache");
  }
  if (node.Int("local_window_size") == 0) {
    throw InvalidArgument("a 'local_window_size' of 0 leaves a query no key");
  }
  nn::Divided(nn::BoundedInt(node, "num_heads", 1, HeadLayout::kLargest), "'num_heads'",
              nn::BoundedInt(node, "kv_num_heads", 1, HeadLayout::kLargest));
}

Dim HeadDepth(const Node& node, const Dim& query_width) {
  const int64_t packed = node.input(kKey) ? 0 : 2 * node.Int("kv_num_heads");
  return nn::Divided(query_width, "the query's width", node.Int("num_heads") + packed);
}

void Types(TypeContext& context) {
  const Node& node = context.node();
  const DType dtype = nn::FloatDType(context, {kQuery, kKey, kValue, kCos, kSin, kBias, kHeadSink});
  nn::CheckDType(context, kLastTokens, "seqlens_k", {DType::kInt32});
  nn::CheckDType(context, kTotalLength, "total_sequence_length", {DType::kInt32});
  nn::CheckScalar(context, kTotalLength, "total_sequence_length");
  const Dims query = ShapeOfRank(context.In(kQuery), 3, "the query");
  const Dim& batch = query[0];
  const Dim depth = HeadDepth(node, query[2]);
  const int64_t heads = node.Int("num_heads"), kv_heads = node.Int("kv_num_heads");
  for (const size_t input : {kKey, kValue}) {
    nn::MatchShape(context, input, "the key or value", {batch, Dim(), depth * kv_heads});
  }
  MergeDims(context.In(kLastTokens).ElementCount(), batch,
            "the batch sizes of seqlens_k and query");
  nn::MatchShape(context, kHeadSink, "head_sink", {heads});
  const Dims table = nn::MatchShape(context, kCos, "cos_cache", Dims(2));
  nn::MatchShape(context, kSin, "sin_cache", {Dim(), table[1]});
  if (ProvablyLess(depth, table[1] * 2)) {
    throw InvalidArgument("cos_cache turns {} pairs, in heads of {}", ToString(table[1]),
                          ToString(depth));
  }
  context.SetTensor(0, dtype, Dims{batch, query[1], depth * heads});

  const std::optional<Dims> elements = context.Elements(kTotalLength);
  const Dim total = elements ? elements->front() : Dim();
  if (ProvablyLess(total, query[1]) && node.Int("sliding_window_cache") != 1) {
    throw InvalidArgument("total_sequence_length is {}, but there are {} queries", ToString(total),
                          ToString(query[1]));
  }
  for (const size_t past : {kPastKey, kPastValue}) {
    // A quantised cache may hold two elements in a byte.
    const bool plain = !context.Has(past) || context.In(past).dtype == dtype;
    Dims shape =
        nn::MatchShape(context, past, "the past", {batch, kv_heads, Dim(), plain ? depth : Dim()});
    if (node.Int("sliding_window_cache") != 1) {
      shape[2] = context.Has(past) ? Max(total, shape[2]) : total;
    }
    context.SetTensor(past - kPastKey + 1, plain ? dtype : context.In(past).dtype, shape);
  }
  context.SetTensor(3, dtype, Dims{batch, heads, query[1], total});
}

void RefuseUndoneForms(const Node& node) {
  if (node.String("k_quant_type") != "NONE" || node.String("v_quant_type") != "NONE") {
    throw Unimplemented("a quantised cache ('k_quant_type', 'v_quant_type') is not supported");
  }
  if (node.Int("sliding_window_cache") == 1) {
    throw Unimplemented("a cache that evicts ('sliding_window_cache') is not supported");
  }
  if (node.Int("qk_output") != 0) throw Unimplemented("'qk_output' is not supported");
}

// Row r of entry b of the result is row `rows[b, r]` of that entry of `x`. Both have the axes
// [batch, heads, rows, depth].
Expr TakeRows(const Expr& x, const Expr& rows) {
  const int64_t heads = x.FixedSize(1);
  if (x.dim(0) == 1) return x.Gather(2, rows.Squeeze({0}));
  const Expr planes = (x.Size(0) * heads).Iota().Reshape({-1, heads, 1});
  const Expr first_rows = planes * x.Size(2);
  return x.Reshape({-1, x.FixedSize(3)}).Gather(0, first_rows + rows.Unsqueeze({1}));
}

// With one more row, of zeros, at the end of `axis`.
Expr WithZeroRow(const Expr& x, int64_t axis) {
  Ints pads(2 * x.rank(), 0);
  pads[x.rank() + axis] = 1;
  return x.Apply("Pad", {x.emitter().IntList(pads)});
}

class Decomposer {
 public:
  Decomposer(GraphBuilder& builder, const Node& node)
      : e_(builder, {.constants = true}),
        node_(node),
        heads_(node.Int("num_heads")),
        kv_heads_(node.Int("kv_num_heads")) {
    const Expr query = In(kQuery);
    depth_ = HeadDepth(node, query.FixedSize(2)).number();
    length_ = query.Size(1);
    tokens_ = PerEntry(kLastTokens) + 1;
    past_ = In(kQueryCounts) ? tokens_ - PerEntry(kQueryCounts) : AtLeast(tokens_ - length_, 0);
    places_ = past_ + length_.Iota();
    const Expr total = In(kTotalLength).Cast(DType::kInt64).Reshape({1});
    angles_ = In(kPositions) ? GivenPositions(total) : places_;
    capacity_ = In(kPastKey) ? AtLeast(total, In(kPastKey).Size(2)) : total;
    rows_ = capacity_.Iota();
  }

  Values Results() {
    const Expr q = Turned(Normalized(Tokens(kQuery), kQueryNorm, "q_norm_epsilon"));
    const Expr k = Turned(Normalized(Tokens(kKey), kKeyNorm, "k_norm_epsilon"));
    const Expr sources = SourceRows(k.Size(2));
    const Expr keys = Present(kPastKey, k, sources);
    const Expr values = Present(kPastValue, Tokens(kValue), sources);
    return {Attend(q, keys, values).value(), keys.value(), values.value()};
  }

 private:
  Expr In(size_t input) { return e_.Use(node_.input(input)); }
  // As [batch, 1].
  Expr PerEntry(size_t input) { return In(input).Cast(DType::kInt64).Reshape({-1, 1}); }
  // Max takes no integers before opset 12.
  static Expr AtLeast(const Expr& x, const Expr& least) { return Where(x < least, least, x); }

  // For a prompt with no past, ONNX Runtime reads only the first position and counts on from it.
  Expr GivenPositions(const Expr& total) {
    const Expr given = In(kPositions);
    if (In(kQueryCounts)) return given;
    const Expr first = given.Slice(0, 0, 1).Slice(1, 0, 1), counted = first + length_.Iota();
    return Where(total.Apply("Equal", {length_}), counted, given);
  }

  Expr Tokens(size_t input) {
    const int64_t count = input == kQuery ? heads_ : kv_heads_;
    if (In(input)) return Heads::InColumns(In(input), 0, count, depth_).Separated();
    const int64_t before = heads_ + (input == kValue ? kv_heads_ : 0);
    return Heads::InColumns(In(kQuery), before * depth_, count, depth_).Separated();
  }

  Expr Normalized(const Expr& x, size_t weight, const char* epsilon) {
    if (!In(weight)) return x;
    const float value = node_.Float(node_.FindAttr(epsilon) ? epsilon : "qk_norm_epsilon");
    return x.Apply("RMSNormalization", {In(weight)}, {{"epsilon", value}});
  }

  Expr Turned(const Expr& x) {
    if (node_.Int("do_rotary") != 1) return x;
    return contrib::RotateByTables(x, kHeadAxes, angles_, In(kCos), In(kSin),
                                   node_.Int("rotary_interleaved") == 1);
  }

  // For each row of a present, [batch, rows], its place among the past's rows, the `fresh` new ones
  // and a row of zeros.
  Expr SourceRows(const Expr& fresh) {
    const Expr offset = rows_ - past_;
    Expr rows = Where(In(kQueryCounts) ? rows_ < tokens_ : offset < fresh, offset, fresh);
    if (!In(kPastKey)) return Where(rows_ < past_, fresh, rows);
    rows = rows + In(kPastKey).Size(2);
    return Where(rows_ < past_, rows_, rows);
  }

  Expr Present(size_t past, const Expr& fresh, const Expr& sources) {
    const Expr tail = WithZeroRow(fresh, 2);
    return TakeRows(In(past) ? Concat({In(past), tail}, 2) : tail, sources);
  }

  // [batch, 1, queries or 1, `keys`].
  Expr Visible(const Expr& keys) {
    if (node_.Int("causal") == 0) return keys < tokens_.Unsqueeze({2, 3});
    const Expr last = tokens_ - 1;
    const Expr distance = Where(places_ < last, places_, last).Unsqueeze({1, 3}) - keys;
    const Expr visible = distance > -1;
    const int64_t window = node_.Int("local_window_size");
    return window < 0 ? visible : visible & (distance < window);
  }

  // A sink is one more key, of zeros, that every query sees and whose score is the sink's.
  Expr Attend(const Expr& q, Expr keys, Expr values) {
    const bool has_sink = In(kHeadSink) || node_.Int("smooth_softmax") == 1;
    contrib::Scores scores;
    if (const float cap = node_.Float("softcap"); cap > 0) {
      scores.Step("Div", {cap});
      scores.Step("Tanh");
      scores.Step("Mul", {cap});
    }
    if (const Expr bias = In(kBias)) {
      const Expr missing = capacity_ - bias.Size(3);
      const Expr padded = bias.Apply("Pad", {e_.List({0, 0, 0, 0, 0, 0, 0, missing})});
      scores.Step("Add", {has_sink ? WithZeroRow(padded, 3) : padded});
    }
    const Expr columns = has_sink ? (capacity_ + 1).Iota() : rows_;
    Expr visible = Visible(columns);
    if (has_sink) {
      keys = WithZeroRow(keys, 2);
      values = WithZeroRow(values, 2);
      const Expr is_sink = columns.Apply("Equal", {capacity_});
      if (In(kHeadSink)) scores.Step("Drop", {is_sink, In(kHeadSink).Unsqueeze({1, 2})});
      visible = visible | is_sink;
    }
    scores.Step("Keep", {visible, contrib::kHidden});
    Heads k = Heads::Whole(keys), v = Heads::Whole(values);
    k.layout.repeats = v.layout.repeats = heads_ / kv_heads_;
    return scores.Attend(Heads::Whole(q), k, v, contrib::ScaleOf(node_, depth_));
  }

  Emitter e_;
  const Node& node_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t depth_;
  // S, and the number of a present's rows, as lists of one.
  Expr length_, capacity_;
  // T and P, as [batch, 1].
  Expr tokens_, past_;
  // Where the queries stand, and their rows in the rotation's tables, as [batch, S].
  Expr places_, angles_;
  // 0, 1, ... for the rows of a present.
  Expr rows_;
};

Values Decompose(GraphBuilder& builder, const Node& node) {
  RefuseUndoneForms(node);
  Values results = Decomposer(builder, node).Results();
  results.resize(node.outputs().size());
  return results;
}

}  // namespace
}  // namespace tenon::gqa

namespace tenon::contrib {

void AddGroupQueryAttention(OpRegistry& ops) {
  Define(ops, "GroupQueryAttention")
      .Inputs(1, gqa::kQueryCounts + 1)
      .Outputs(1, 4)
      .RequiredAttr("num_heads", Attribute::Kind::kInt)
      .RequiredAttr("kv_num_heads", Attribute::Kind::kInt)
      .Attr("scale", 0.0)
      .Attr("softcap", 0.0)
      .Attr("causal", 1)
      .Attr("local_window_size", -1)
      .Attr("do_rotary", 0)
      .Attr("rotary_interleaved", 0)
      .Attr("smooth_softmax", -1)
      .Attr("qk_output", 0)
      .Attr("qk_norm_epsilon", 1e-6)
      .OptionalAttr("q_norm_epsilon", Attribute::Kind::kFloat)
      .OptionalAttr("k_norm_epsilon", Attribute::Kind::kFloat)
      .Attr("sliding_window_cache", 0)
      .Attr("k_quant_type", "NONE")
      .Attr("v_quant_type", "NONE")
      .OptionalAttr("kv_cache_bit_width", Attribute::Kind::kInt)
      .Form(gqa::CheckOperands)
      .Types(gqa::Types)
      .Decomposes(gqa::Decompose)
      .Implements(PrecisionRole::kProduct)
      .Implements(RoundingRule{NoiseFlow::kMixes})
      .Doc("Causal attention with shared key and value heads, which appends to its cache.");
}

}  // namespace tenon::contrib
