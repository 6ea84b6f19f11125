// Attention and RotaryEmbedding out of plain operators, for older opsets and for backends that have
// no kernel for them. A rotation's head size must be a number.

#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/graph_builder.h"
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

// A scalar.
Value* SizeOf(GraphBuilder& b, Value* x, int64_t axis) {
  const auto scalar = [&](int64_t n) {
    return b.Constant(Tensor::FromInts(DType::kInt64, {}, {n}));
  };
  if (x->dim(axis).IsNumber()) return scalar(x->dim(axis).number());
  return b.Emit("Gather", {b.Emit("Shape", {x}), scalar(axis)});
}

// The last size of a Reshape. A -1 cannot be worked out for an empty tensor.
int64_t NumberOrRest(const Dim& size) { return size.IsNumber() ? size.number() : -1; }

// [batch, sequence, heads * size] to [batch, sequence, heads, size], and back.
Value* SplitHeads(GraphBuilder& b, Value* x, int64_t heads) {
  return b.Emit("Reshape", {x, b.IntList({0, 0, heads, NumberOrRest(FloorDiv(x->dim(2), heads))})});
}

Value* JoinHeads(GraphBuilder& b, Value* x) {
  return b.Emit("Reshape", {x, b.IntList({0, 0, NumberOrRest(x->dim(2) * x->dim(3))})});
}

Value* SwapHeadsAndSequence(GraphBuilder& b, Value* x) {
  return b.Emit("Transpose", {x}, {{"perm", Ints{0, 2, 1, 3}}});
}

// Gives each query head the key or value head that it shares with its neighbours.
Value* RepeatHeads(GraphBuilder& b, Value* x, Value* queries) {
  const Dim query_heads = queries->dim(1);
  if (x->dim(1) == query_heads) return x;
  if (!query_heads.IsNumber() || !x->dim(1).IsNumber()) {
    Value* count = SizeOf(b, queries, 1);
    Value* heads = b.Emit("Range", {b.Scalar(DType::kInt64, 0), count, b.Scalar(DType::kInt64, 1)});
    Value* shared = b.Emit("Div", {heads, b.Emit("Div", {count, SizeOf(b, x, 1)})});
    return b.Emit("Gather", {x, shared}, {{"axis", 1}});
  }
  const int64_t repeats =
      FixedSize(Divided(FixedSize(query_heads), "the number of query heads", FixedSize(x->dim(1))));
  const Ints heads =
      IndexTable(FixedSize(query_heads), [&](int64_t head) { return head / repeats; });
  return b.Emit("Gather", {x, b.IntList(heads)}, {{"axis", 1}});
}

// By default, the inverse root of the size of a head.
Value* Scale(GraphBuilder& b, const Node& node, Value* queries) {
  const DType dtype = queries->dtype();
  if (node.FindAttr("scale")) return b.Scalar(dtype, node.Float("scale"));
  const Dim size = queries->dim(3);
  if (size.IsNumber()) return b.Scalar(dtype, 1 / std::sqrt(static_cast<double>(size.number())));
  return b.Emit("Reciprocal", {b.Emit("Sqrt", {Converted(b, SizeOf(b, queries, 3), dtype)})});
}

// The mask as numbers to add, lengthened to the number of keys unless it broadcasts.
Value* AdditiveMask(GraphBuilder& b, Value* mask, Value* scores) {
  const int64_t rank = RankToDecompose(*mask);
  Value* masked = b.Scalar(scores->dtype(), kMasked);
  mask = mask->dtype() == DType::kBool
             ? b.Emit("Where", {mask, b.Scalar(scores->dtype(), 0), masked})
             : Converted(b, mask, scores->dtype());
  if (rank == 0 || mask->dim(-1) == 1 || mask->dim(-1) == scores->dim(3)) return mask;
  Value* length = SizeOf(b, mask, rank - 1);
  Value* broadcasts = b.Emit("Equal", {length, b.Scalar(DType::kInt64, 1)});
  Value* missing = b.Emit("Sub", {SizeOf(b, scores, 3), length});
  missing = b.Emit("Where", {broadcasts, b.Scalar(DType::kInt64, 0), missing});
  missing = b.Emit("Unsqueeze", {missing, b.IntList({0})});
  Value* pads = b.Emit("Concat", {b.IntList(Ints(2 * rank - 1)), missing}, {{"axis", 0}});
  return b.Emit("Pad", {mask, pads, masked});
}

Value* Masked(GraphBuilder& b, const Node& node, Value* scores) {
  const auto positions = [&](int64_t axis) {
    return b.Emit(
        "Range", {b.Scalar(DType::kInt64, 0), SizeOf(b, scores, axis), b.Scalar(DType::kInt64, 1)});
  };
  Value* result = scores;
  if (node.input(3)) result = b.Emit("Add", {result, AdditiveMask(b, node.input(3), scores)});
  Value* counts = node.input(6);
  if (counts) counts = b.Emit("Unsqueeze", {counts, b.IntList({1, 2, 3})});
  if (node.Int("is_causal") != 0) {
    // The queries follow the past keys, or else stand at the last of the keys that are counted.
    Value* queries = b.Emit("Unsqueeze", {positions(2), b.IntList({1})});
    if (node.input(4)) {
      queries = b.Emit("Add", {queries, SizeOf(b, node.input(4), 2)});
    } else if (counts) {
      queries = b.Emit("Add", {queries, b.Emit("Sub", {counts, SizeOf(b, scores, 2)})});
    }
    Value* is_future = b.Emit("Greater", {positions(3), queries});
    result = b.Emit("Where", {is_future, b.Scalar(scores->dtype(), kMasked), result});
  }
  if (counts) {
    Value* is_real = b.Emit("Less", {positions(3), counts});
    result = b.Emit("Where", {is_real, result, b.Scalar(scores->dtype(), kMasked)});
  }
  return result;
}

// A query whose keys are all masked attends to none, where Softmax alone would give NaN.
Value* Weights(GraphBuilder& b, const Node& node, Value* scores) {
  const DType precision =
      DTypeFromNumber(node.IntOr("softmax_precision", static_cast<int64_t>(scores->dtype())));
  Value* weights = b.Emit("Softmax", {Converted(b, scores, precision)}, {{"axis", 3}});
  weights = Converted(b, weights, scores->dtype());
  if (!node.input(3) && !node.input(6)) return weights;
  Value* best = b.Emit("ReduceMax", {scores, b.IntList({3})});
  Value* is_blind = b.Emit("Equal", {best, b.Scalar(scores->dtype(), kMasked)});
  return b.Emit("Where", {is_blind, b.Scalar(scores->dtype(), 0), weights});
}

}  // namespace

Values DecomposeAttention(GraphBuilder& b, const Node& node) {
  const bool packed = RankToDecompose(*node.input(0)) == 3;
  const DType dtype = KnownDType(*node.input(0));
  const auto tokens = [&](size_t input, const char* heads) {
    Value* x = node.input(input);
    if (packed) x = SwapHeadsAndSequence(b, SplitHeads(b, x, BoundedInt(node, heads, 1)));
    Value* past = input == 0 ? nullptr : node.input(input + 3);
    return past ? b.Emit("Concat", {past, x}, {{"axis", 2}}) : x;
  };
  Value* q = tokens(0, "q_num_heads");
  Value* k = tokens(1, "kv_num_heads");
  Value* v = tokens(2, "kv_num_heads");

  // Scaling comes first, since the unscaled product may overflow float16.
  Value* scaled = b.Emit("Mul", {q, Scale(b, node, q)});
  Value* keys = b.Emit("Transpose", {RepeatHeads(b, k, q)}, {{"perm", Ints{0, 1, 3, 2}}});
  Values stages(2, b.Emit("MatMul", {scaled, keys}));
  if (node.Float("softcap") > 0) {
    Value* cap = b.Scalar(dtype, node.Float("softcap"));
    stages[1] = b.Emit("Mul", {b.Emit("Tanh", {b.Emit("Div", {stages[0], cap})}), cap});
  }
  stages.push_back(Masked(b, node, stages[1]));
  stages.push_back(Weights(b, node, stages[2]));
  Value* y = b.Emit("MatMul", {stages[3], Converted(b, RepeatHeads(b, v, q), dtype)});
  if (packed) y = JoinHeads(b, SwapHeadsAndSequence(b, y));

  Values results = {y, k, v, stages[BoundedInt(node, "qk_matmul_output_mode", 0, 3)]};
  results.resize(node.outputs().size());
  return results;
}

Values DecomposeRotaryEmbedding(GraphBuilder& b, const Node& node) {
  const bool packed = RankToDecompose(*node.input(0)) == 3;
  const bool interleaved = node.Int("interleaved") != 0;
  Value* x =
      packed ? SplitHeads(b, node.input(0), BoundedInt(node, "num_heads", 1)) : node.input(0);
  const int64_t size = FixedSize(x->dim(3));
  const int64_t declared = node.Int("rotary_embedding_dim");
  const int64_t rotated = declared == 0 ? size : declared;

  const auto per_token = [&](Value* cache) {
    if (node.input(3)) cache = b.Emit("Gather", {cache, node.input(3)});
    return b.Emit("Unsqueeze", {cache, b.IntList({packed ? 2 : 1})});
  };
  const auto slice = [&](int64_t first, int64_t last, int64_t step) {
    return b.Emit("Slice",
                  {x, b.IntList({first}), b.IntList({last}), b.IntList({3}), b.IntList({step})});
  };
  const auto combine = [&](const char* op, Value* f, Value* p, Value* g, Value* r) {
    Value* left = b.Emit("Mul", {f, p});
    Value* sum = b.Emit(op, {left, b.Emit("Mul", {g, r})});
    return interleaved ? b.Emit("Unsqueeze", {sum, b.IntList({4})}) : sum;
  };
  Value* cos = per_token(node.input(1));
  Value* sin = per_token(node.input(2));
  Value* real = interleaved ? slice(0, rotated, 2) : slice(0, rotated / 2, 1);
  Value* imaginary = interleaved ? slice(1, rotated, 2) : slice(rotated / 2, rotated, 1);
  Value* y =
      b.Emit("Concat",
             {combine("Sub", cos, real, sin, imaginary), combine("Add", sin, real, cos, imaginary)},
             {{"axis", interleaved ? 4 : 3}});
  if (interleaved) y = b.Emit("Reshape", {y, b.IntList({0, 0, 0, rotated})});
  if (rotated < size) y = b.Emit("Concat", {y, slice(rotated, size, 1)}, {{"axis", 3}});
  return {packed ? JoinHeads(b, y) : y};
}

}  // namespace tenon::nn
