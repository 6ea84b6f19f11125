#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "eval/math/families.h"
#include "support/make_error.h"

namespace tenon::math {
namespace {

// The position in the result at which each n-gram is counted.
using Vocabulary = std::map<Ints, int64_t>;

Vocabulary ReadVocabulary(const Node& node) {
  const Ints& pool = node.Attr("pool_int64s").AsInts();
  const Ints& starts = node.Attr("ngram_counts").AsInts();
  const Ints& positions = node.Attr("ngram_indexes").AsInts();
  Vocabulary vocabulary;
  size_t entry = 0;
  for (int64_t n = 1; n <= std::ssize(starts); ++n) {
    const int64_t first = starts[n - 1];
    const int64_t last = n < std::ssize(starts) ? starts[n] : std::ssize(pool);
    if (first < 0 || first > last || last > std::ssize(pool) || (last - first) % n != 0) {
      throw InvalidArgument("ngram_counts does not cut the pool into whole {}-grams", n);
    }
    for (int64_t start = first; start < last; start += n, ++entry) {
      if (entry == positions.size())
        throw InvalidArgument("ngram_indexes is shorter than the pool");
      vocabulary.emplace(Ints(pool.begin() + start, pool.begin() + start + n), positions[entry]);
    }
  }
  return vocabulary;
}

void CountGrams(const Node& node, const Vocabulary& vocabulary, std::span<const int64_t> tokens,
                double* counts) {
  const int64_t size = std::ssize(tokens);
  const int64_t longest = std::min<int64_t>(node.Int("max_gram_length"),
                                            std::ssize(node.Attr("ngram_counts").AsInts()));
  for (int64_t n = node.Int("min_gram_length"); n <= longest; ++n) {
    // A single token skips nothing, so it is counted once.
    const int64_t max_stride = n == 1 ? 1 : std::min(node.Int("max_skip_count"), size) + 1;
    Ints gram(n);
    for (int64_t stride = 1; stride <= max_stride; ++stride) {
      for (int64_t start = 0; start + (n - 1) * stride < size; ++start) {
        for (int64_t i = 0; i < n; ++i) gram[i] = tokens[start + i * stride];
        const auto found = vocabulary.find(gram);
        if (found != vocabulary.end()) ++counts[found->second];
      }
    }
  }
}

// The attribute lists them in the pool's order.
std::vector<double> WeightsByPosition(const Node& node, size_t features) {
  std::vector<double> by_position(features, 1.0);
  if (node.String("mode") == "TF" || !node.FindAttr("weights")) return by_position;
  const std::vector<float>& weights = node.Attr("weights").AsFloats();
  const Ints& positions = node.Attr("ngram_indexes").AsInts();
  if (weights.size() != positions.size()) {
    throw InvalidArgument("there are {} weights for {} n-grams", weights.size(), positions.size());
  }
  for (size_t i = 0; i < weights.size(); ++i) by_position[positions[i]] = weights[i];
  return by_position;
}

void TfIdfVectorizer(KernelContext& context) {
  const Node& node = context.node();
  const Vocabulary vocabulary = ReadVocabulary(node);
  const Ints tokens = context.In(0).ToInts();
  const size_t length = context.In(0).dim(-1);
  const size_t features = context.OutShape().back();
  std::vector<double> values(ElementCount(context.OutShape()));
  for (size_t row = 0; row < values.size() / features; ++row) {
    CountGrams(node, vocabulary, std::span(tokens).subspan(row * length, length),
               &values[row * features]);
  }

  if (node.String("mode") == "IDF") {
    for (double& value : values) value = std::min(value, 1.0);
  }
  const std::vector<double> weights = WeightsByPosition(node, features);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= weights[i % features];
  context.SetDoubles(0, values);
}

}  // namespace

void AddTfIdfKernel(KernelRegistry& kernels) {
  AddKernel(kernels, "TfIdfVectorizer", TfIdfVectorizer);
}

}  // namespace tenon::math
