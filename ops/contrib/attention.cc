// com.microsoft.Attention and QAttention: one product gives the queries, keys and values side by
// side, and they then attend. The past and the present are [2, batch, heads, sequence, depth].

#include <array>
#include <cmath>
#include <vector>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/heads.h"
#include "ops/contrib/integer_products.h"
#include "ops/contrib/key_mask.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

constexpr size_t kInput = 0, kWeights = 1, kBias = 2;
// Of QAttention.
constexpr size_t kInputScale = 3, kWeightScale = 4, kInputZero = 6, kWeightZero = 7;

// The places of the operands in which the two differ.
struct Places {
  size_t mask;
  size_t past;
  size_t score_bias;
};
constexpr Places kFloat = {3, 4, 5}, kQuantized = {5, 8, kVariadic};

// The depths of the heads of queries, keys and values, which have `columns` in all.
std::array<Dim, 3> Depths(const Node& node, const Dim& columns) {
  const int64_t heads = nn::BoundedInt(node, "num_heads", 1, HeadLayout::kLargest);
  Dims widths = ToDims(node.IntsOr("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, nn::Divided(columns, "the weights' width", 3));
  if (widths.size() != 3) throw InvalidArgument("'qkv_hidden_sizes' must have three numbers");
  nn::CheckSizes(widths, "'qkv_hidden_sizes'");
  MergeDims(widths[0], widths[1], "the widths of queries and keys");
  MergeDims(widths[0] + widths[1] + widths[2], columns,
            "the weights' width and the sum of its parts");
  const auto depth = [&](size_t part) { return nn::Divided(widths[part], "a width", heads); };
  return {depth(0), depth(1), depth(2)};
}

void SetResults(TypeContext& context, const Places& places, DType dtype) {
  const Node& node = context.node();
  const Dims x = nn::MatchShape(context, kInput, "the input", Dims(3));
  const Dim columns = nn::MatchShape(context, kWeights, "the weights", {x[2], Dim()})[1];
  const auto depths = Depths(node, nn::MatchShape(context, kBias, "the bias", {columns})[0]);
  const int64_t heads = node.Int("num_heads");
  Dims present =
      nn::MatchShape(context, places.past, "the past", {2, x[0], heads, Dim(), depths[1]});
  const bool shared = node.Int("past_present_share_buffer") != 0;
  if (!shared) present[3] = context.Has(places.past) ? present[3] + x[1] : x[1];
  CheckMasks(context, places.mask, places.score_bias,
             {x[0], heads, x[1], shared ? Dim() : present[3]});
  context.SetTensor(0, dtype, Dims{x[0], x[1], depths[2] * heads});
  context.SetTensor(1, dtype, present);
}

void AttentionRule(TypeContext& context) {
  SetResults(context, kFloat,
             nn::FloatDType(context, {kInput, kWeights, kBias, kFloat.past, kFloat.score_bias}));
}

void QAttentionRule(TypeContext& context) {
  for (const size_t input : {kInput, kWeights}) {
    nn::CheckDType(context, input, "a factor", {DType::kInt8, DType::kUInt8});
  }
  CommonDType(context, {kInput, kInputZero});
  CommonDType(context, {kWeights, kWeightZero});
  nn::CheckScalar(context, kInputScale, "input_scale");
  nn::CheckScalar(context, kInputZero, "input_zero_point");
  SetResults(context, kQuantized,
             nn::FloatDType(context, {kBias, kInputScale, kWeightScale, kQuantized.past}));
}

// GPT-NeoX's angles, as float32 [sequence, pairs]. At position p, pair i of the `turned` elements
// has the angle p / 10000^(2 i / turned). The positions go on from the past.
Expr RotaryAngles(const Node& node, const Lengths& lengths, int64_t depth) {
  const int64_t declared = node.IntOr("rotary_embedding_dim", 0);
  const int64_t turned = declared == 0 ? depth : declared;
  if (turned < 2 || turned > depth || turned % 2 != 0)
    throw InvalidArgument("'do_rotary' cannot turn {} elements of a head of {}", turned, depth);
  std::vector<double> rates;
  for (int64_t element = 0; element < turned; element += 2)
    rates.push_back(std::pow(1e4, -static_cast<double>(element) / static_cast<double>(turned)));
  Expr positions = lengths.queries.Iota();
  if (lengths.past) positions = positions + lengths.past;
  positions = positions.Cast(DType::kFloat32).Unsqueeze({1});
  return positions * positions.emitter().RealList(DType::kFloat32, rates);
}

Values Attend(const Node& node, const Places& places, Expr qkv) {
  if (node.Int("past_present_share_buffer") != 0)
    throw Unimplemented("'past_present_share_buffer' is not supported");
  Emitter& e = qkv.emitter();
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  if (in(kBias)) qkv = qkv + in(kBias);
  const int64_t heads = node.Int("num_heads");
  const auto depths = Depths(node, qkv.FixedSize(2));
  const auto part = [&](int64_t index) {
    return Heads::InColumns(qkv, index * heads * depths[0].number(), heads, depths[index].number());
  };
  Heads q = part(0), k = part(1), v = part(2);
  const Expr past = in(places.past);
  Lengths lengths = {qkv.Size(0), qkv.Size(1), qkv.Size(1), past ? past.Size(3) : Expr()};
  if (node.Int("do_rotary") != 0) {
    const Expr angles = RotaryAngles(node, lengths, q.Depth());
    const Expr cos = angles.Apply("Cos").Cast(qkv.dtype());
    const Expr sin = angles.Apply("Sin").Cast(qkv.dtype());
    q = Heads::Whole(Rotate(q.Separated(), cos, sin, /*interleaved=*/false));
    k = Heads::Whole(Rotate(k.Separated(), cos, sin, /*interleaved=*/false));
  }
  if (past) {
    k = k.After(past.At(0, 0));
    v = v.After(past.At(0, 1));
    lengths.keys = k.Length();
  }
  const Expr mask = AdditiveMask(node, in(places.mask), lengths, qkv.dtype());
  const Scores scores = MaskedScores(node, in(places.score_bias), mask);
  Values results = {scores.Attend(q, k, v, ScaleOf(node, q.Depth())).value()};
  if (node.output(1)) results.push_back(Stack({k.Separated(), v.Separated()}, 0).value());
  return results;
}

Values DecomposeAttention(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.constants = true});
  return Attend(node, kFloat,
                e.Use(node.input(kInput)).Apply("MatMul", {e.Use(node.input(kWeights))}));
}

Values DecomposeQAttention(GraphBuilder& builder, const Node& node) {
  // Its schema has the attribute, but no kernel of ONNX Runtime's gives it a meaning.
  if (node.Int("do_rotary") != 0) throw Unimplemented("'do_rotary' is not supported");
  Emitter e(builder, {.constants = true});
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const Expr product = ScaledProduct({in(kInput), in(kInputScale), in(kInputZero)},
                                     {in(kWeights), in(kWeightScale), in(kWeightZero)});
  return Attend(node, kQuantized, product.Cast(nn::KnownDType(*node.input(kBias))));
}

OpDef& Add(OpRegistry& ops, const char* name) {
  return WithAttentionAttributes(Define(ops, name))
      .Outputs(1, 2)
      .Attr("do_rotary", 0)
      .Attr("past_present_share_buffer", 0)
      .Implements(RoundingRule{NoiseFlow::kLayer});
}

}  // namespace

void AddAttention(OpRegistry& ops) {
  Add(ops, "Attention")
      .Inputs(2, 7)
      .OptionalAttr("qkv_hidden_sizes", Attribute::Kind::kInts)
      .OptionalAttr("rotary_embedding_dim", Attribute::Kind::kInt)
      .Types(AttentionRule)
      .Decomposes(DecomposeAttention)
      .Implements(PrecisionRole::kProduct)
      .Doc("Self-attention, with the product that gives its queries, keys and values.");
  Add(ops, "QAttention")
      .Inputs(5, 9)
      .With(Trait::kQuantization)
      .Types(QAttentionRule)
      .Decomposes(DecomposeQAttention)
      .Doc("Attention whose input and weights are 8-bit integers.");
}

}  // namespace tenon::contrib
