// The embeddings of a token, its position and its segment are added and normalised row by row. A
// term that is no lookup, such as positions that folded to a constant, is added as it is.

#include <vector>

#include "passes/transformer/norm_of_sum.h"
#include "passes/transformer/passes.h"

namespace tenon::transformer {
namespace {

struct Terms {
  // Each table, then its ids.
  Values lookups;
  Values others;
};

bool IsLookup(const Node& node, const Dim& width) {
  if (!node.Is("Gather")) return false;
  const Value& table = *node.input(0);
  return table.constant() && table.rank() == 2 && table.dim(1) == width &&
         (node.Int("axis") == 0 || node.Int("axis") == -2);
}

// Nodes with another reader stay, so they are not looked into.
void CollectTerms(const Node& add, const Dim& width, int depth_left, Terms& terms) {
  for (Value* term : add.inputs()) {
    const Node* node =
        term->use_count() == 1 && term->graph() == &add.graph() ? term->producer() : nullptr;
    if (node && IsLookup(*node, width)) {
      terms.lookups.insert(terms.lookups.end(), node->inputs().begin(), node->inputs().end());
    } else if (node && node->Is("Add") && depth_left > 0) {
      CollectTerms(*node, width, depth_left - 1, terms);
    } else {
      terms.others.push_back(term);
    }
  }
}

Rule EmbeddingLayerNorm() {
  Rule rule("embedding_layernorm", Numerics::kReassociates);
  const NodeVar sum = rule.Node("Add", {rule.Rest()});
  const NormOfSum norm(rule, sum);
  const auto terms = rule.Derive([=](const Match& m) {
    constexpr int kDeepest = 8;
    Terms found;
    CollectTerms(m.node(sum), m[sum]->dim(-1), kDeepest, found);
    return found;
  });

  rule.Where([=](const Match& m) { return !m[terms].lookups.empty(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Values summands = m[terms].lookups;
    summands.insert(summands.end(), m[terms].others.begin(), m[terms].others.end());
    return norm.Fuse(m, rw, "tenon.EmbeddingLayerNorm", summands,
                     {{"lookups", m[terms].lookups.size() / 2}});
  });
  return rule;
}

}  // namespace

PassDef EmbeddingEltwiseLayernormFusePass() {
  return PassDef("embedding_eltwise_layernorm_fuse_pass",
                 "Fuses a sum of embeddings with its normalisation.")
      .Example("LayerNormalization(Gather(words, ids) + Gather(places, positions), scale, bias)",
               "tenon.EmbeddingLayerNorm(scale, bias, words, ids, places, positions)")
      .Applies({EmbeddingLayerNorm()});
}

}  // namespace tenon::transformer
