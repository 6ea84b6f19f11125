//   x Wq + bq,  x Wk + bk,  x Wv + bv   are slices of   x [Wq Wk Wv] + [bq bk bv]

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "passes/transformer/attention_rules.h"
#include "passes/transformer/head_view.h"

namespace tenon::transformer {
namespace {

struct Projection {
  Node* product;
  Value* result;
  const Tensor* bias = nullptr;

  Value* x() const { return product->input(0); }
  const Tensor& weights() const { return *product->input(1)->constant(); }
};

std::optional<Projection> AsProjection(Value* value) {
  if (Node* product = value->ProducedBy("MatMul")) {
    const Tensor* weights = product->input(1)->constant();
    if (!weights || weights->rank() != 2 || weights->size() == 0) return std::nullopt;
    return Projection{product, value};
  }
  const Node* add = value->ProducedBy("Add");
  if (!add) return std::nullopt;
  const size_t side = add->input(0)->constant() ? 1 : 0;
  Value* product = add->input(side);
  const Tensor* bias = add->input(1 - side)->constant();
  if (!bias || bias->rank() < 1 || bias->rank() > product->rank() || product->use_count() > 1 ||
      bias->size() != bias->dim(-1) || product->dim(-1) != bias->size() ||
      !product->ProducedBy("MatMul")) {
    return std::nullopt;
  }
  std::optional<Projection> projection = AsProjection(product);
  return projection ? std::optional(Projection{projection->product, value, bias}) : std::nullopt;
}

// Goes back past the splitting of heads, scaling, rotation, normalisation and a cache.
std::optional<Projection> ProjectionBehind(Value* value) {
  constexpr int kFarthest = 24;
  for (int distance = 0; distance < kFarthest && value && value->producer(); ++distance) {
    if (std::optional<Projection> projection = AsProjection(value)) return projection;
    const Node& node = *value->producer();
    const bool passes_on =
        MovesElements(node) ||
        node.IsOneOf({"tenon.Rotary", "RotaryEmbedding", "RMSNormalization", "LayerNormalization"});
    double scale = 1;
    value = passes_on           ? node.input(0)
            : node.Is("Concat") ? node.inputs().back()
                                : PeelScale(node, scale);
  }
  return std::nullopt;
}

// Those of an attention's projections that share their input: none, or at least two.
std::vector<Projection> SharedProjections(const Node& attention) {
  std::vector<Projection> all;
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    const std::optional<Projection> found = ProjectionBehind(attention.input(operand));
    const auto same = [&](const Projection& other) { return other.product == found->product; };
    if (found && &found->product->graph() == &attention.graph() &&
        std::none_of(all.begin(), all.end(), same)) {
      all.push_back(*found);
    }
  }
  for (const Projection& first : all) {
    std::vector<Projection> group = all;
    std::erase_if(group, [&](const Projection& other) {
      return other.x() != first.x() || other.weights().dim(0) != first.weights().dim(0);
    });
    if (group.size() > 1) return group;
  }
  return {};
}

// Copies `part` into the columns of `whole` from `first` on.
void PlaceColumns(const Tensor& part, int64_t first, Tensor& whole) {
  const size_t width = ByteWidth(part.dtype()), row_bytes = part.dim(-1) * width;
  for (int64_t row = 0; row < part.size() / part.dim(-1); ++row) {
    std::memcpy(whole.mutable_bytes() + (row * whole.dim(-1) + first) * width,
                part.bytes() + row * row_bytes, row_bytes);
  }
}

void Merge(const std::vector<Projection>& group, Rewriter& rw) {
  Ints ends = {0};
  Node* earliest = group[0].product;
  for (const Projection& projection : group) {
    ends.push_back(ends.back() + projection.weights().dim(1));
    if (projection.product->IsBefore(*earliest)) earliest = projection.product;
  }
  const Tensor& like = group[0].weights();
  Tensor weights = Tensor::Allocate(like.dtype(), {like.dim(0), ends.back()});
  Tensor bias;
  for (size_t i = 0; i < group.size(); ++i) {
    PlaceColumns(group[i].weights(), ends[i], weights);
    if (!group[i].bias) continue;
    if (!bias.defined()) bias = Tensor::Zeros(like.dtype(), {ends.back()});
    PlaceColumns(*group[i].bias, ends[i], bias);
  }

  rw.SetInsertionPoint(*earliest);
  Value* merged = rw.Emit("MatMul", {group[0].x(), rw.Constant(weights, "qkv_weights")});
  if (bias.defined()) merged = rw.Emit("Add", {merged, rw.Constant(bias, "qkv_bias")});
  for (size_t i = 0; i < group.size(); ++i) {
    rw.ReplaceAllUses(*group[i].result,
                      *rw.Emit("Slice", {merged, rw.IntList({ends[i]}), rw.IntList({ends[i + 1]}),
                                         rw.IntList({-1})}));
  }
}

}  // namespace

Rule MergeProjections() {
  Rule rule("merge_projections", Numerics::kReassociates);
  rule.Root(kMultiHeadAttention, {rule.Rest()});
  const auto group = rule.Derive([](const Match& m) { return SharedProjections(m.root()); });

  rule.Where([=](const Match& m) { return !m[group].empty(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Merge(m[group], rw);
    return m.root().output();
  });
  return rule;
}

}  // namespace tenon::transformer
