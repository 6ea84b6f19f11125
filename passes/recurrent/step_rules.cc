// The three parts of a decoder's step:
//   scores  = tanh(keys + query) v
//   context = softmax(scores) values
//   state'  = sigmoid(f) * state + sigmoid(i) * tanh(c)     output = sigmoid(o) * tanh(state')
#include <llvm/ADT/STLExtras.h>

#include <optional>
#include <string>

#include "ir/walk.h"
#include "ops/type_context.h"
#include "passes/recurrent/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::recurrent {
namespace {

constexpr int kMaxMoves = 4;

void RequireTarget(Rule& rule, Var like) {
  rule.Require("target_runs_fused_operators", [](const Match& m) -> Verdict {
    if (m.target().runs) return true;
    return Verdict::No(Format("target {} takes standard operators only", m.target().name));
  });
  rule.Where(HasFloatType(like));
}

// Whether a ReduceSum of a tensor of rank 3 adds along `axis` alone.
bool SumsAlong(const Node& sum, int64_t axis) {
  const std::optional<Dims> axes = KnownElements(sum.input(1));
  return sum.input(0)->rank() == 3 && axes && axes->size() == 1 &&
         (axes->front() == axis || axes->front() == axis - 3);
}

// `result` has the axis of size 1 that the root may have dropped.
Value* ShapedLike(const Node& root, Rewriter& rewriter, Value* result, int64_t axis) {
  if (root.output()->rank() == result->rank()) return result;
  return rewriter.Emit("Squeeze", {result, rewriter.IntList({axis})});
}

// Whether the node leaves the elements in their row-major order.
bool KeepsOrder(const Node& node) {
  if (!node.Is("Transpose")) return Has(node, Trait::kReshapes);
  Ints order = node.IntsOr("perm", {});
  if (order.empty()) return false;
  std::erase_if(order, [&](int64_t axis) { return node.input(0)->dim(axis) == 1; });
  return llvm::is_sorted(order);
}

// The Softmax that `weights` are a view of; else null.
const Node* SoftmaxBehind(const Value& weights) {
  const Node* node = weights.producer();
  for (int moves = 0; moves < kMaxMoves && node && KeepsOrder(*node); ++moves) {
    node = node->input(0)->producer();
  }
  return node && node->Is("Softmax") && &node->graph() == weights.graph() ? node : nullptr;
}

// A run of the last axis of `whole`.
struct Columns {
  Value* whole = nullptr;
  Dim first = {};
};

Columns ColumnsOf(const Value& part) {
  const Node* node = part.producer();
  if (!node) return {};
  const auto is_last = [&](const Dim& axis) { return axis == -1 || axis == part.rank() - 1; };
  if (node->Is("Split") && node->outputs().size() == 4 && is_last(node->Int("axis"))) {
    Dim first = 0;
    for (size_t i = 0; i < part.index(); ++i) first = first + node->output(i)->dim(-1);
    return {node->input(0), first};
  }
  const auto only_element = [&](size_t operand) {
    const std::optional<Dims> elements = KnownElements(node->input(operand));
    return elements && elements->size() == 1 ? elements->front() : Dim();
  };
  if (!node->Is("Slice") || !is_last(only_element(3)) || (node->input(4) && only_element(4) != 1)) {
    return {};
  }
  return {node->input(0), only_element(1)};
}

// Emits the cell on the gates i, o, f and c. They are read in place if they are one tensor's
// quarters.
Values EmitCell(Rewriter& rewriter, const Values& gates, Value* state) {
  const std::string letters = "iofc";
  const Dim width = state->dim(-1);
  Value* whole = ColumnsOf(*gates[0]).whole;
  std::string order = "????";
  for (size_t gate = 0; gate < 4 && whole && whole->dim(-1) == width * 4; ++gate) {
    const Columns columns = ColumnsOf(*gates[gate]);
    for (int64_t place = 0; place < 4; ++place) {
      if (columns.whole == whole && columns.first == width * place) order[place] = letters[gate];
    }
  }
  if (llvm::is_contained(order, '?')) {
    whole = rewriter.Emit("Concat", gates, {{"axis", state->rank() - 1}});
    order = letters;
  }
  return rewriter.EmitNode("tenon.LstmCell", {whole, state}, {{"order", order}}, 2).outputs();
}

}  // namespace

Rule FuseLstmCell() {
  Rule rule("lstm_cell", Numerics::kReassociates);
  const Var i = rule.Value("i"), o = rule.Value("o"), f = rule.Value("f"), c = rule.Value("c");
  const Var state = rule.Value("state");
  const auto gated = [&](Var gate, Var x) {
    return std::vector<Var>{rule.Node("Sigmoid", {gate}), x};
  };
  const NodeVar next =
      rule.Shared(rule.Node("Add", {rule.Node("Mul", gated(f, state)),
                                    rule.Node("Mul", gated(i, rule.Node("Tanh", {c})))}));
  const NodeVar squashed = rule.Node("Tanh", {next});
  rule.Root("Mul", gated(o, squashed));

  // The gates of a convolutional cell are not along the last axis.
  rule.Where([=](const Match& m) {
    return m[state]->rank() >= 1 && m[state]->rank() <= 3 && m[next]->graph() == &m.root().graph();
  });
  RequireTarget(rule, state);
  rule.Require("gates_match_state", AllOf({HasSameShape(i, state), HasSameShape(o, state),
                                           HasSameShape(f, state), HasSameShape(c, state)}));
  // The cell goes where the new state is first read by another, or else where the output is made.
  const auto place = rule.Derive([=](const Match& m) {
    Node* first = &m.root();
    for (const Use& use : m[next]->uses()) {
      Node* reader = AncestorIn(m.root().graph(), use.user());
      if (reader != &m.node(squashed) && !reader->IsReturn() && reader->IsBefore(*first)) {
        first = reader;
      }
    }
    return first;
  });
  rule.Require("gates_precede_state", [=](const Match& m) -> Verdict {
    if (IsAvailableAt(*m[o], *m[place])) return true;
    return Verdict::No(
        Format("{} reads the new state before the output gate is made", Describe(*m[place])));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    rewriter.SetInsertionPoint(*m[place]);
    const Values results = EmitCell(rewriter, {m[i], m[o], m[f], m[c]}, m[state]);
    rewriter.ReplaceAllUses(*m[next], *results[1]);
    return results[0];
  });
  return rule;
}

Rule FuseAdditiveScores(const Condition& is_step) {
  Rule rule("additive_scores", Numerics::kReassociates);
  const Var keys = rule.Value("keys"), query = rule.Value("query"), v = rule.Value("v");
  const NodeVar energy = rule.Node("Tanh", {rule.Node("Add", {keys, query})});
  rule.Root("MatMul", {energy, v});
  rule.Root("ReduceSum", {rule.Node("Mul", {energy, v}), rule.Value("axes")});

  rule.Where(is_step);
  rule.Where([=](const Match& m) {
    const Tensor* weights = m[v]->constant();
    if (!weights || weights->rank() == 0 || m[keys]->rank() != 3 || m[energy]->rank() != 3) {
      return false;
    }
    const Dim depth = weights->size();
    const bool sums_depth = m.root().Is("MatMul")
                                ? weights->rank() <= 2 && depth == weights->dim(0)
                                : SumsAlong(m.root(), 2) && depth == weights->dim(-1);
    return sums_depth && m[keys]->dim(-1) == depth && m[query]->dim(-1) == depth;
  });
  RequireTarget(rule, keys);
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Value* queries = m[query];
    if (queries->rank() < 3) {
      const Ints axes = queries->rank() == 2 ? Ints{0} : Ints{0, 1};
      queries = rewriter.Emit("Unsqueeze", {queries, rewriter.IntList(axes)});
    }
    const Tensor column = m.Constant(v).Reshaped({m.Constant(v).size(), 1});
    Value* weights =
        column.shape() == m.Constant(v).shape() ? m[v] : rewriter.Constant(column, m[v]->name());
    Value* scores = rewriter.Emit("tenon.AdditiveScores", {m[keys], queries, weights});
    return ShapedLike(m.root(), rewriter, scores, 2);
  });
  return rule;
}

Rule FuseAttentionPool(const Condition& is_step) {
  Rule rule("attention_pool", Numerics::kReassociates);
  const Var weights = rule.Value("weights"), values = rule.Value("values");
  rule.Root("MatMul", {weights, values});
  rule.Root("ReduceSum", {rule.Node("Mul", {weights, values}), rule.Value("axes")});
  const auto softmax = rule.Derive([=](const Match& m) { return SoftmaxBehind(*m[weights]); });

  rule.Where(is_step);
  rule.Where([=](const Match& m) {
    const bool multiplies = m.root().Is("MatMul");
    return m[weights]->rank() == 3 && m[values]->rank() == 3 &&
           m[weights]->dim(multiplies ? 1 : 2) == 1 && (multiplies || SumsAlong(m.root(), 1)) &&
           m[weights]->graph() == &m.root().graph() && m[softmax];
  });
  RequireTarget(rule, values);
  rule.Require("one_score_per_position", [=](const Match& m) -> Verdict {
    const Type& scores = m[softmax]->input(0)->type();
    const Dim batch = m[values]->dim(0), length = m[values]->dim(1);
    if (scores.HasRank() && m[weights]->dim(0) == batch &&
        m[weights]->dim(m.root().Is("MatMul") ? 2 : 1) == length) {
      const auto axis =
          scores.shape->begin() + NormalizeAxis(m[softmax]->Int("axis"), scores.rank());
      if (*axis == length && Product({scores.shape->begin(), axis}) == batch &&
          Product({axis + 1, scores.shape->end()}) == 1) {
        return true;
      }
    }
    return Verdict::No(Format("axis {} of the {} scores is not known to run along the {} values",
                              m[softmax]->Int("axis"), ToString(scores),
                              ToString(m[values]->type())));
  });
  rule.Replace([=](const Match& m, Rewriter& rewriter) {
    Value* context = rewriter.Emit("tenon.AttentionPool", {m[softmax]->input(0), m[values]},
                                   {{"axis", m[softmax]->Int("axis")}});
    return ShapedLike(m.root(), rewriter, context, 1);
  });
  return rule;
}

}  // namespace tenon::recurrent
