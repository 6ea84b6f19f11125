// Attention and RotaryEmbedding out of plain operators, for older opsets and for backends that have
// no kernel for them. A rotation's head size must be a number.

#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/expr.h"
#include "ops/index_table.h"
#include "ops/nn/definitions.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

int64_t FixedSize(const Dim& size) {
  if (!size.IsNumber()) {
    throw Unimplemented("cannot be decomposed unless the size of its heads is fixed");
  }
  return size.number();
}

Expr As(const Expr& x, DType dtype) {
  return KnownDType(*x.value()) == dtype ? x : x.Apply("Cast", {}, {{"to", dtype}});
}

// A scalar.
Expr SizeOf(const Expr& x, int64_t axis) {
  const auto scalar = [&](int64_t n) {
    return x.emitter().Constant(Tensor::FromInts(DType::kInt64, {}, {n}));
  };
  if (x.dim(axis).IsNumber()) return scalar(x.dim(axis).number());
  return Apply("Gather", {x.Apply("Shape"), scalar(axis)});
}

// The last size of a Reshape. A -1 cannot be worked out for an empty tensor.
int64_t NumberOrRest(const Dim& size) { return size.IsNumber() ? size.number() : -1; }

// [batch, sequence, heads * size] to [batch, sequence, heads, size], and back.
Expr SplitHeads(const Expr& x, int64_t heads) {
  const int64_t size = NumberOrRest(FloorDiv(x.dim(2), heads));
  return x.Apply("Reshape", {x.emitter().IntList({0, 0, heads, size})});
}

Expr JoinHeads(const Expr& x) {
  return x.Apply("Reshape", {x.emitter().IntList({0, 0, NumberOrRest(x.dim(2) * x.dim(3))})});
}

// Gives each query head the key or value head that it shares with its neighbours.
Expr RepeatHeads(const Expr& x, const Expr& queries) {
  const Dim query_heads = queries.dim(1);
  if (x.dim(1) == query_heads) return x;
  if (!query_heads.IsNumber() || !x.dim(1).IsNumber()) {
    const Expr count = SizeOf(queries, 1), heads = Apply("Range", {0, count, 1});
    return x.Gather(1, heads / (count / SizeOf(x, 1)));
  }
  const int64_t repeats =
      FixedSize(Divided(FixedSize(query_heads), "the number of query heads", FixedSize(x.dim(1))));
  const Ints heads =
      IndexTable(FixedSize(query_heads), [&](int64_t head) { return head / repeats; });
  return x.Gather(1, x.emitter().IntList(heads));
}

// By default, the inverse root of the size of a head.
Expr Scale(const Node& node, const Expr& queries) {
  if (node.FindAttr("scale")) return node.Float("scale");
  const Dim size = queries.dim(3);
  if (size.IsNumber()) return 1 / std::sqrt(static_cast<double>(size.number()));
  return As(SizeOf(queries, 3), queries.dtype()).Apply("Sqrt").Apply("Reciprocal");
}

// The mask as numbers to add, lengthened to the number of keys unless it broadcasts.
Expr AdditiveMask(Expr mask, const Expr& scores) {
  Emitter& e = mask.emitter();
  const int64_t rank = RankToDecompose(*mask.value());
  const Expr masked = e.Scalar(scores.dtype(), kMasked);
  mask = mask.dtype() == DType::kBool ? Where(mask, 0, masked) : As(mask, scores.dtype());
  if (rank == 0 || mask.dim(-1) == 1 || mask.dim(-1) == scores.dim(3)) return mask;
  const Expr length = SizeOf(mask, rank - 1), broadcasts = length.Apply("Equal", {1});
  const Expr missing = Where(broadcasts, 0, SizeOf(scores, 3) - length).Unsqueeze({0});
  return mask.Apply("Pad", {Concat({e.IntList(Ints(2 * rank - 1)), missing}, 0), masked});
}

Expr Masked(const Node& node, const Expr& scores) {
  Emitter& e = scores.emitter();
  const auto positions = [&](int64_t axis) {
    return Apply("Range", {e.Scalar(DType::kInt64, 0), SizeOf(scores, axis), 1});
  };
  Expr result = node.input(3) ? scores + AdditiveMask(e.Use(node.input(3)), scores) : scores;
  const Expr counts = node.input(6) ? e.Use(node.input(6)).Unsqueeze({1, 2, 3}) : Expr();
  if (node.Int("is_causal") != 0) {
    // The queries follow the past keys, or else stand at the last of the keys that are counted.
    Expr queries = positions(2).Unsqueeze({1});
    if (node.input(4)) {
      queries = queries + SizeOf(e.Use(node.input(4)), 2);
    } else if (counts) {
      queries = queries + (counts - SizeOf(scores, 2));
    }
    result = Where(positions(3) > queries, kMasked, result);
  }
  return counts ? Where(positions(3) < counts, result, kMasked) : result;
}

// A query whose keys are all masked attends to none, where Softmax alone would give NaN.
Expr Weights(const Node& node, const Expr& scores) {
  const DType precision =
      DTypeFromNumber(node.IntOr("softmax_precision", static_cast<int64_t>(scores.dtype())));
  const Expr weights =
      As(As(scores, precision).Apply("Softmax", {}, {{"axis", 3}}), scores.dtype());
  if (!node.input(3) && !node.input(6)) return weights;
  const Expr best = scores.Apply("ReduceMax", {scores.emitter().IntList({3})});
  return Where(best.Apply("Equal", {kMasked}), 0, weights);
}

}  // namespace

Values DecomposeAttention(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const bool packed = RankToDecompose(*node.input(0)) == 3;
  const DType dtype = KnownDType(*node.input(0));
  const auto tokens = [&](size_t input, const char* heads) {
    Expr x = e.Use(node.input(input));
    if (packed) x = SplitHeads(x, BoundedInt(node, heads, 1)).Transpose({0, 2, 1, 3});
    Value* past = input == 0 ? nullptr : node.input(input + 3);
    return past ? Concat({e.Use(past), x}, 2) : x;
  };
  const Expr q = tokens(0, "q_num_heads");
  const Expr k = tokens(1, "kv_num_heads");
  const Expr v = tokens(2, "kv_num_heads");

  // Scaling comes first, since the unscaled product may overflow float16.
  const Expr scaled = q * Scale(node, q);
  Exprs stages(2, scaled.Apply("MatMul", {RepeatHeads(k, q).Transpose({0, 1, 3, 2})}));
  if (node.Float("softcap") > 0) {
    const Expr cap = e.Scalar(dtype, node.Float("softcap"));
    stages[1] = (stages[0] / cap).Apply("Tanh") * cap;
  }
  stages.push_back(Masked(node, stages[1]));
  stages.push_back(Weights(node, stages[2]));
  Expr y = stages[3].Apply("MatMul", {As(RepeatHeads(v, q), dtype)});
  if (packed) y = JoinHeads(y.Transpose({0, 2, 1, 3}));

  const Expr shown = stages[BoundedInt(node, "qk_matmul_output_mode", 0, 3)];
  Values results = {y.value(), k.value(), v.value(), shown.value()};
  results.resize(node.outputs().size());
  return results;
}

Values DecomposeRotaryEmbedding(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const bool packed = RankToDecompose(*node.input(0)) == 3;
  const bool interleaved = node.Int("interleaved") != 0;
  Expr x = e.Use(node.input(0));
  if (packed) x = SplitHeads(x, BoundedInt(node, "num_heads", 1));
  const int64_t size = FixedSize(x.dim(3));
  const int64_t declared = node.Int("rotary_embedding_dim");
  const int64_t rotated = declared == 0 ? size : declared;

  const auto per_token = [&](size_t input) {
    Expr cache = e.Use(node.input(input));
    if (node.input(3)) cache = cache.Apply("Gather", {e.Use(node.input(3))});
    return cache.Unsqueeze({packed ? 2 : 1});
  };
  const auto slice = [&](int64_t first, int64_t last, int64_t step) {
    return x.Apply("Slice",
                   {e.IntList({first}), e.IntList({last}), e.IntList({3}), e.IntList({step})});
  };
  const auto combine = [&](const char* op, const Exprs& products) {
    return interleaved ? Apply(op, products).Unsqueeze({4}) : Apply(op, products);
  };
  const Expr cos = per_token(1), sin = per_token(2);
  const Expr real = interleaved ? slice(0, rotated, 2) : slice(0, rotated / 2, 1);
  const Expr imaginary = interleaved ? slice(1, rotated, 2) : slice(rotated / 2, rotated, 1);
  Expr y = Concat({combine("Sub", {cos * real, sin * imaginary}),
                   combine("Add", {sin * real, cos * imaginary})},
                  interleaved ? 4 : 3);
  if (interleaved) y = y.Apply("Reshape", {e.IntList({0, 0, 0, rotated})});
  if (rotated < size) y = Concat({y, slice(rotated, size, 1)}, 3);
  return {(packed ? JoinHeads(y) : y).value()};
}

}  // namespace tenon::nn
