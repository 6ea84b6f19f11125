//   MatMul(Softmax(steps(MatMul(q, k))), v)
// Masks and biases stay steps, in the model's order and with its values: -1e9, -inf and the lowest
// float each give a fully masked row a different result.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "passes/transformer/attention_rules.h"
#include "passes/transformer/head_view.h"
#include "passes/transformer/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::transformer {
namespace {

// The way from a product to the Softmax.
struct Chain {
  const Node* product;
  std::vector<ChainStep> steps;
};

std::vector<size_t> PlacesForScores(const Node& node) {
  if (node.Is("Where")) return {1, 2};
  if (node.IsOneOf({"Sub", "Div", "Tanh", "Reshape"})) return {0};
  return node.inputs().size() == 2 ? std::vector<size_t>{0, 1} : std::vector<size_t>{};
}

// `mask.expand_as(scores)` reads the scores' shape, but goes when the mask is taken unexpanded.
bool OnlySizesMasks(const Node& reader) {
  if (!reader.Is("Shape")) return false;
  for (const Use& use : reader.output()->uses()) {
    if (!use.user().Is("Expand")) return false;
  }
  return true;
}

Verdict StaysInside(const Chain& chain, const Graph& graph) {
  std::vector<const Node*> nodes = {chain.product};
  for (const ChainStep& step : chain.steps) nodes.push_back(step.node);
  for (const Node* node : nodes) {
    size_t readers = 0;
    for (const Use& use : node->output()->uses()) {
      if (OnlySizesMasks(use.user())) continue;
      if (++readers > 1 || &node->graph() != &graph) {
        return Verdict::No(Format("'{}' is needed outside the attention", node->output()->name()));
      }
    }
  }
  return true;
}

// Models that multiply with bmm fold the heads into the batch, and reshape [batch * heads, ...]
// scores to [batch, heads, ...] and back to apply a mask. Everything is then unfolded.
struct Folding {
  Verdict sound = true;
  // 0 if the scores are never reshaped.
  int64_t heads = 0;

  Value* Unfold(Rewriter& rw, Value* x) const {
    if (heads == 0 || x->rank() != 3 || x->dim(0) == 1) return x;
    return rw.Emit("Reshape",
                   {rw.Emit("Unsqueeze", {x, rw.IntList({0})}), rw.IntList({-1, heads, 0, 0})});
  }
  static Value* Fold(Rewriter& rw, Value* x) {
    return rw.Emit("Squeeze",
                   {rw.Emit("Reshape", {x, rw.IntList({1, -1, 0, 0})}), rw.IntList({0})});
  }
};

// `weights` is what multiplies `v`.
Folding FindFolding(const Chain& chain, const Value& weights, const Value& v) {
  const auto reshapes = [](const ChainStep& step) { return step.node->Is("Reshape"); };
  const auto first = std::find_if(chain.steps.begin(), chain.steps.end(), reshapes);
  if (first == chain.steps.end() && !weights.ProducedBy("Reshape")) return {};
  const Type& folded = chain.product->output()->type();
  const Type& unfolded = (first == chain.steps.end() ? weights : *first->node->output()).type();
  const auto unfolds = [&](const Value* x) {
    return x->rank() < 3 || x->dim(0) == 1 || x->dim(0) == folded.dim(0);
  };
  const auto is_either = [&](const Value& x) {
    return SameShape(x.type(), folded) || SameShape(x.type(), unfolded);
  };
  const bool splits_batch = folded.rank() == 3 && unfolded.rank() == 4 &&
                            unfolded.dim(1).IsNumber() && unfolded.dim(1) != 0 &&
                            unfolded.dim(0) * unfolded.dim(1) == folded.dim(0);
  if (!splits_batch || unfolded.dim(2) != folded.dim(1) || unfolded.dim(3) != folded.dim(2)) {
    return {Verdict::No(
        Format("scores of {} are reshaped to {}", ToString(folded), ToString(unfolded)))};
  }
  const auto misfit = [&](const std::string& what) -> Folding {
    return {Verdict::No(
        Format("{} does not fit heads of {} or {}", what, ToString(folded), ToString(unfolded)))};
  };
  if (!std::ranges::all_of(chain.product->inputs(), unfolds))
    return misfit(Describe(*chain.product));
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    const ChainStep& step = chain.steps[i];
    const Value& result = *step.node->output();
    const Values& inputs = step.node->inputs();
    const bool keeps_form = result.rank() == inputs[step.operand]->rank() &&
                            (result.rank() == 4 || std::ranges::all_of(inputs, unfolds));
    if (!is_either(result) || !(reshapes(step) || keeps_form))
      return misfit(Format("step {} of {}, {},", i + 1, chain.steps.size(), Describe(*step.node)));
  }
  if (!is_either(weights)) return misfit(Format("'{}'", weights.name()));
  if (v.rank() != weights.rank() || (v.rank() != 4 && !unfolds(&v)))
    return misfit(Format("'{}'", v.name()));
  return {.heads = unfolded.dim(1).number()};
}

// The kernel broadcasts a mask by itself.
Value* Unexpanded(Value* mask, const Value& scores) {
  const Node* expand = mask->ProducedBy("Expand");
  return expand && BroadcastsInto(mask->type(), scores.type()) ? expand->input(0) : mask;
}

// The last `rank` letters.
std::string AxesOf(const Value& value, std::string_view letters = kHeadAxes) {
  return std::string(letters.substr(letters.size() - value.rank()));
}

Value* EmitAttention(Rewriter& rw, const Chain& chain, const Folding& folding, Value* v,
                     Attributes attributes) {
  Values inputs = {chain.product->input(0), chain.product->input(1), v};
  for (const size_t operand : {kQueries, kKeys, kValues}) {
    inputs[operand] = folding.Unfold(rw, inputs[operand]);
    attributes = WithLayout(attributes, operand,
                            {AxesOf(*inputs[operand], operand == kKeys ? "bhds" : kHeadAxes)});
  }
  double scale = 1;
  std::vector<std::string> steps;
  for (const auto& [node, scores] : chain.steps) {
    if (node->Is("Reshape") || (steps.empty() && PeelScale(*node, scale))) continue;
    steps.push_back(!node->Is("Where") ? node->op().id : scores == 1 ? "Keep" : "Drop");
    for (size_t place = 0; place < node->inputs().size(); ++place) {
      if (place == scores) continue;
      Value* operand = node->input(place);
      const bool is_folded = folding.heads > 0 && node->output()->rank() == 3;
      inputs.push_back(is_folded ? folding.Unfold(rw, operand)
                                 : Unexpanded(operand, *node->input(scores)));
    }
  }
  attributes.Set("scale", scale);
  if (!steps.empty()) attributes.Set("steps", std::move(steps));
  return rw.Emit(kMultiHeadAttention, inputs, std::move(attributes));
}

}  // namespace

Rule AttentionCore() {
  Rule rule("attention_core", Numerics::kReassociates);
  const Var q = rule.Value("q"), k = rule.Value("k"), v = rule.Value("v");
  // "scores_stay_inside" judges who else may read these.
  const NodeVar product = rule.Shared(rule.Node("MatMul", {q, k}));
  const ChainVar scores = rule.Shared(
      rule.Chain("scores", product,
                 {.ops = {"Add", "Sub", "Mul", "Div", "Max", "Min", "Tanh", "Where", "Reshape"},
                  .entrances = PlacesForScores}));
  const Var zero = rule.Value("what replaces NaN");
  const NodeVar softmax = rule.Node("Softmax", {scores});
  const NodeVar repaired = rule.Node("Where", {rule.Node("IsNaN", {softmax}), zero, softmax});
  const Var weights = rule.AnyOf({softmax, repaired, rule.Node("Reshape", {softmax, rule.Rest()})});
  const NodeVar y = rule.Root("MatMul", {weights, v});
  const auto chain =
      rule.Derive([=](const Match& m) { return Chain{&m.node(product), m.StepsOf(scores)}; });
  const auto folding =
      rule.Derive([=](const Match& m) { return FindFolding(m[chain], *m[weights], *m[v]); });

  // A product with weights is a fully connected layer.
  rule.Where([=](const Match& m) { return !m[k]->constant() && !m[v]->constant(); });
  RequireRunningTarget(rule, "com.microsoft.MultiHeadAttention");
  // In 16 bits, what a masked row gives depends on the rounding after each step.
  rule.Require("float32", [=](const Match& m) -> Verdict {
    if (m[v]->dtype() == DType::kFloat32) return true;
    return Verdict::No(Format("it computes in {}", ToString(m[v]->dtype())));
  });
  rule.Require("matrix_ranks", [=](const Match& m) -> Verdict {
    for (const Value* value : {m[q], m[k], m[v], m[y]}) {
      if (value->rank() >= 2 && value->rank() <= 4) continue;
      return Verdict::No(
          Format("'{}' is {}, not of rank 2, 3 or 4", value->name(), ToString(value->type())));
    }
    return true;
  });
  rule.Require("softmax_over_keys", [=](const Match& m) -> Verdict {
    const int64_t axis = m.node(softmax).Int("axis");
    if (axis == -1 || axis == m[scores]->rank() - 1) return true;
    return Verdict::No(Format("{} is along axis {}", Describe(m.node(softmax)), axis));
  });
  rule.Require("nans_become_zero", AllOf({IsSplatOf(zero, 0), HasSameShape(repaired, softmax)}));
  rule.Require("reshapes_unfold_heads", [=](const Match& m) { return m[folding].sound; });
  rule.Require("scores_stay_inside",
               [=](const Match& m) { return StaysInside(m[chain], m.root().graph()); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const bool unfolds = m[folding].heads > 0;
    Attributes attributes = {{"y_axes", unfolds ? std::string(kHeadAxes) : AxesOf(*m[y])}};
    if (m.Has(repaired)) attributes.Set("nans_to_zero", 1);
    Value* fused = EmitAttention(rw, m[chain], m[folding], m[v], attributes);
    return fused->rank() > m[y]->rank() ? Folding::Fold(rw, fused) : fused;
  });
  return rule;
}

}  // namespace tenon::transformer
