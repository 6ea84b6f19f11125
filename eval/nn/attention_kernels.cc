// Attention and RotaryEmbedding.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "eval/indexing.h"
#include "eval/nn/kernels.h"
#include "support/make_error.h"

namespace tenon::nn {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Tokens that lie as [batch, heads, sequence, size] or as [batch, sequence, heads * size].
struct TokenLayout {
  TokenLayout(const Ints& shape, int64_t packed_heads)
      : packed(shape.size() == 3),
        batch(shape[0]),
        heads(packed ? packed_heads : shape[1]),
        length(shape[packed ? 1 : 2]),
        size(packed ? shape[2] / heads : shape[3]) {}

  int64_t Offset(int64_t n, int64_t head, int64_t token) const {
    return (packed ? (n * length + token) * heads + head : (n * heads + head) * length + token) *
           size;
  }

  bool packed;
  int64_t batch;
  int64_t heads;
  int64_t length;
  int64_t size;
};

// The past keys or values followed by the new ones, as [batch, heads, sequence, size].
Doubles Present(const KernelContext& context, size_t input, const TokenLayout& layout,
                int64_t past_length) {
  const Doubles fresh = context.In(input).ToDoubles();
  const Doubles past = DoublesOr(context, input + 3, 0);
  Doubles present(past.size() + fresh.size());
  if (present.empty()) return present;
  const int64_t past_size = past_length * layout.size;
  double* to = present.data();
  for (int64_t row = 0; row < layout.batch * layout.heads; ++row) {
    to = std::copy_n(past.data() + row * past_size, past_size, to);
    for (int64_t token = 0; token < layout.length; ++token) {
      const int64_t offset = layout.Offset(row / layout.heads, row % layout.heads, token);
      to = std::copy_n(fresh.data() + offset, layout.size, to);
    }
  }
  return present;
}

// All that is added to the scores: the mask, causality and the padding of the keys.
class ScoreBias {
 public:
  ScoreBias(const KernelContext& context, const TokenLayout& q, int64_t past, int64_t keys)
      : mask_(DoublesOr(context, 3, 1)),
        mask_length_(keys),
        past_(past),
        queries_(q.length),
        ends_at_count_(!context.Has(4)),
        causal_(context.node().Int("is_causal") != 0),
        key_counts_(context.Has(6) ? context.In(6).ToInts() : Ints()) {
    const Ints shape = context.Has(3) ? context.In(3).shape() : Ints();
    // A short mask hides the keys past its end, unless it has length 1 and so broadcasts.
    if (!shape.empty() && shape.back() != 1) mask_length_ = shape.back();
    strides_ = BroadcastStrides(shape, {q.batch, q.heads, q.length, mask_length_});
    if (context.Has(3) && context.In(3).dtype() == DType::kBool) {
      for (double& value : mask_) value = value != 0 ? 0 : kMasked;
    }
  }

  // `query` is its batch, head and token.
  void AddTo(Doubles& scores, const Ints& query) const {
    int64_t visible = mask_length_;
    int64_t keys_before = past_;
    if (!key_counts_.empty()) {
      const int64_t count = std::max<int64_t>(key_counts_[query[0]], 0);
      visible = std::min(visible, count);
      if (ends_at_count_) keys_before = count - queries_;
    }
    if (causal_) visible = std::min(visible, keys_before + query[2] + 1);
    const int64_t offset = OffsetOf(query, strides_);
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      scores[key] += key < visible ? mask_[offset + key * strides_[3]] : kMasked;
    }
  }

 private:
  Doubles mask_;
  Ints strides_;
  int64_t mask_length_;
  int64_t past_;
  int64_t queries_;
  // In a cache that the caller keeps, the queries stand at the last of the keys that are counted.
  bool ends_at_count_;
  bool causal_;
  Ints key_counts_;
};

// A query whose keys are all masked attends to none.
void Softmax(Doubles& scores) {
  if (std::all_of(scores.begin(), scores.end(), [](double score) { return score == kMasked; })) {
    return std::fill(scores.begin(), scores.end(), 0);
  }
  const double most = *std::max_element(scores.begin(), scores.end());
  for (double& score : scores) score = std::exp(score - most);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
}

void Attention(KernelContext& context) {
  const Node& node = context.node();
  const TokenLayout q(context.In(0).shape(), node.IntOr("q_num_heads", 0));
  const TokenLayout k(context.In(1).shape(), node.IntOr("kv_num_heads", 0));
  const TokenLayout v(context.In(2).shape(), k.heads);
  const TokenLayout result(context.OutShape(), q.heads);
  const int64_t past = context.Has(4) ? context.In(4).dim(2) : 0;
  const int64_t key_count = past + k.length;
  const double scale =
      node.FindAttr("scale") ? node.Float("scale") : 1 / std::sqrt(static_cast<double>(q.size));
  const double softcap = node.Float("softcap");
  const ScoreBias bias(context, q, past, key_count);

  const Doubles queries = context.In(0).ToDoubles();
  const Doubles keys = Present(context, 1, k, past);
  const Doubles values = Present(context, 2, v, past);
  Doubles y(ElementCount(context.OutShape()));
  Doubles scores(key_count);
  Doubles shown_scores;
  const int64_t shown_stage = context.output_count() > 3 ? node.Int("qk_matmul_output_mode") : -1;
  const auto end_stage = [&](int64_t stage) {
    if (stage == shown_stage) shown_scores.insert(shown_scores.end(), scores.begin(), scores.end());
  };

  const Ints rows = {q.batch, q.heads, q.length};
  Ints index(3);
  for (bool more = ElementCount(rows) > 0; more; more = NextIndex(index, rows)) {
    const int64_t first_key = (index[0] * k.heads + index[1] / (q.heads / k.heads)) * key_count;
    const double* query = queries.data() + q.Offset(index[0], index[1], index[2]);
    for (int64_t i = 0; i < key_count; ++i) {
      const double* key = keys.data() + (first_key + i) * k.size;
      scores[i] = scale * std::inner_product(query, query + q.size, key, 0.0);
    }
    end_stage(0);
    if (softcap > 0) {
      for (double& score : scores) score = softcap * std::tanh(score / softcap);
    }
    end_stage(1);
    bias.AddTo(scores, index);
    end_stage(2);
    Softmax(scores);
    end_stage(3);
    double* mixed = y.data() + result.Offset(index[0], index[1], index[2]);
    for (int64_t i = 0; i < key_count; ++i) {
      // A masked place in a cache may hold anything.
      if (scores[i] == 0) continue;
      const double* value = values.data() + (first_key + i) * v.size;
      for (int64_t j = 0; j < v.size; ++j) mixed[j] += scores[i] * value[j];
    }
  }
  context.SetDoubles(0, y);
  context.SetDoubles(1, keys);
  context.SetDoubles(2, values);
  context.SetDoubles(3, shown_scores);
}

// The row of the caches that each token uses, as [batch, sequence].
Ints CacheRows(const KernelContext& context, const Ints& tokens) {
  const Tensor& cache = context.In(1);
  if (!context.Has(3)) {
    Ints rows(cache.dim(0) * cache.dim(1));
    std::iota(rows.begin(), rows.end(), 0);
    return BroadcastTo(Tensor::OfInts(rows).Reshaped({cache.dim(0), cache.dim(1)}), tokens)
        .ToInts();
  }
  Ints rows = BroadcastTo(context.In(3), tokens).ToInts();
  for (const int64_t row : rows) {
    if (row < 0 || row >= cache.dim(0)) {
      throw OutOfRange("position {} is outside a cache of {} positions", row, cache.dim(0));
    }
  }
  return rows;
}

void RotaryEmbedding(KernelContext& context) {
  const TokenLayout layout(context.In(0).shape(), context.node().IntOr("num_heads", 0));
  const bool interleaved = context.node().Int("interleaved") != 0;
  const int64_t pairs = context.In(1).dim(-1);
  const Ints rows = CacheRows(context, {layout.batch, layout.length});
  Doubles x = context.In(0).ToDoubles();
  Doubles cosines(pairs);
  Doubles sines(pairs);
  for (int64_t token = 0; token < std::ssize(rows); ++token) {
    context.In(1).ReadDoubles(rows[token] * pairs, pairs, cosines.data());
    context.In(2).ReadDoubles(rows[token] * pairs, pairs, sines.data());
    for (int64_t head = 0; head < layout.heads; ++head) {
      double* vector = x.data() + layout.Offset(token / layout.length, head, token % layout.length);
      for (int64_t i = 0; i < pairs; ++i) {
        double& real = vector[interleaved ? 2 * i : i];
        double& imaginary = vector[interleaved ? 2 * i + 1 : pairs + i];
        const double turned = cosines[i] * real - sines[i] * imaginary;
        imaginary = sines[i] * real + cosines[i] * imaginary;
        real = turned;
      }
    }
  }
  context.SetDoubles(0, x);
}

}  // namespace

void AddAttentionKernels(KernelRegistry& kernels) {
  kernels.Add("Attention", UnlessEmpty(Attention));
  kernels.Add("RotaryEmbedding", UnlessEmpty(RotaryEmbedding));
}

}  // namespace tenon::nn
