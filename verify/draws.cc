#include "verify/draws.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/walk.h"
#include "ops/expr.h"
#include "ops/op_def.h"
#include "rewrite/rewriter.h"
#include "verify/dice.h"
#include "verify/opened.h"

namespace tenon {
namespace {

// A prime, so that the draws do not repeat from one row to the next.
constexpr int64_t kTableSize = 4093;

bool IsRandom(const Node& node) {
  if (!node.Is("Dropout")) return Has(node, Trait::kRandom);
  return node.input(2) && node.input(2)->type().elements != Dims{0};
}

bool IsRandomCall(const Node& node) { return Has(node, Trait::kLocalFunction) && IsRandom(node); }

std::vector<Node*> StandardRandomNodes(const Model& model) {
  std::vector<Node*> nodes = AllNodes(model.graph());
  std::erase_if(nodes, [](const Node* node) {
    return !IsRandom(*node) || !node->op().domain.empty() || Has(*node, Trait::kOpaque);
  });
  return nodes;
}

// In float32: bell-shaped, or in [0, 1).
Expr Table(Emitter& e, const Expr& sizes, size_t stream, bool bell) {
  Dice dice(stream);
  std::vector<double> table(kTableSize);
  for (double& draw : table) draw = bell ? dice.Bell() : dice.Uniform();
  const Expr places =
      Apply("Range", {0, sizes.Reduce("ReduceProd", {}), 1}).Apply("Mod", {kTableSize});
  return e.RealList(DType::kFloat32, table).Gather(0, places).Apply("Reshape", {sizes});
}

// The class of a draw is the number of running totals that it has passed.
Expr Multinomial(Emitter& e, const Node& node, size_t stream) {
  const Expr logits = e.Use(node.input(0)).Cast(DType::kFloat32);
  const Expr axis = e.Scalar(DType::kInt64, 2);
  const Expr totals =
      logits.Apply("Softmax").Unsqueeze({1}).Apply("CumSum", {axis}).Slice(2, 0, -1);
  const Expr sizes = e.List({logits.Size(0), node.Int("sample_size"), 1});
  const Expr draws = Table(e, sizes, stream, /*bell=*/false);
  return (totals < draws).Cast(DType::kInt64).Reduce("ReduceSum", {2});
}

Values Dropout(Emitter& e, const Node& node, size_t stream) {
  const Expr x = e.Use(node.input(0));
  const Expr asked = node.input(1) ? e.Use(node.input(1)) : e.Scalar(DType::kFloat32, 0.5);
  const Expr ratio = Where(e.Use(node.input(2)), asked.Cast(DType::kFloat32), 0);
  const Expr kept = Table(e, x.Sizes(), stream, /*bell=*/false) >= ratio;
  const Expr factor = kept.Cast(DType::kFloat32) / (1 - ratio);
  Values results = {(x * factor.Cast(x.dtype())).value(), kept.value()};
  results.resize(node.outputs().size());
  return results;
}

Expr Drawn(Emitter& e, const Node& node, size_t stream) {
  if (node.Is("Multinomial")) return Multinomial(e, node, stream);
  const Expr sizes =
      node.input(0) ? e.Use(node.input(0)).Sizes() : e.IntList(node.Attr("shape").AsInts());
  const bool bell = node.IsOneOf({"RandomNormal", "RandomNormalLike"});
  const Expr draws = Table(e, sizes, stream, bell);
  if (node.Is("Bernoulli")) return draws < e.Use(node.input(0)).Cast(DType::kFloat32);
  if (bell) return draws * node.Float("scale") + node.Float("mean");
  return draws * (node.Float("high") - node.Float("low")) + node.Float("low");
}

// The shape of a random tensor is not itself random, if it is known beforehand.
bool ReadsKnownShape(const Node& node) {
  return Has(node, Trait::kReadsShapeOnly) && node.input(0)->type().ElementCount().IsKnown();
}

}  // namespace

Draws::Draws(const Model& source) {
  const std::unique_ptr<Model> opened = Opened(source, IsRandomCall);
  for (const Node* node : StandardRandomNodes(*opened)) streams_.push_back(node->source_name());
}

PinnedModel Draws::Pin(const Model& model) const {
  const std::shared_ptr<Model> copy = Opened(model, IsRandomCall);
  const std::vector<Node*> nodes = StandardRandomNodes(*copy);
  std::vector<size_t> left(streams_.size() + nodes.size());
  std::iota(left.begin(), left.end(), 0);
  std::map<const Node*, size_t> streams;
  for (const bool by_name : {true, false}) {
    for (const Node* node : nodes) {
      const auto stream = std::ranges::find_if(left, [&](size_t index) {
        return !by_name || (index < streams_.size() && streams_[index] == node->source_name());
      });
      if (stream != left.end() && streams.emplace(node, *stream).second) left.erase(stream);
    }
  }

  PinnedModel pinned = {copy};
  std::unordered_set<std::string> names;
  Rewriter rewriter(*copy);
  for (Node* node : nodes) {
    if (node->erased()) continue;
    pinned.has_hidden_draws |=
        &node->graph() != &copy->graph() || node->id() >= model.next_node_id();
    for (const Value* result : node->outputs()) names.insert(result->name());
    rewriter.Replace(*node, [&] {
      Emitter e(rewriter);
      if (node->Is("Dropout")) return Dropout(e, *node, streams[node]);
      return Values{Drawn(e, *node, streams[node]).Cast(node->output()->dtype()).value()};
    });
  }
  rewriter.Finish();
  for (const Node& node : copy->graph().nodes()) {
    for (Value* result : node.outputs()) {
      if (result->has_source_name() && names.contains(result->name()))
        pinned.draws.push_back(result);
    }
  }
  return pinned;
}

std::unordered_set<const Value*> RandomValues(const Model& model) {
  std::unordered_set<const Value*> random;
  const auto any_random = [&](const Values& values) {
    return std::any_of(values.begin(), values.end(), [&](Value* v) { return random.contains(v); });
  };
  for (const Node* node : AllNodes(model.graph())) {
    bool is_random = IsRandom(*node) || (any_random(node->inputs()) && !ReadsKnownShape(*node));
    for (const std::unique_ptr<Graph>& body : node->bodies())
      is_random |= any_random(body->outputs());
    if (is_random) random.insert(node->outputs().begin(), node->outputs().end());
  }
  return random;
}

}  // namespace tenon
