// `x[..., a:b] = u` is exported as a ScatterND whose constant indices list one span of an axis in
// order. The result is u within the span and x outside it, so a read of either part need not wait
// for the copy, and writes that cover the axis between them are a Concat.
#include <map>

#include "eval/evaluator.h"
#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "passes/movement/rearrangement.h"
#include "support/error.h"

namespace tenon::movement {
namespace {

// Each reader of a ScatterND looks through its indices.
constexpr size_t kMaxReaders = 16;
// Exporters join one expanded column per axis, which is too large for constant folding to keep.
constexpr int kMaxIndexNodes = 32;
constexpr size_t kMaxIndexBytes = 1 << 23;

// Undefined unless at most `budget` nodes compute `value` from constants.
Tensor Evaluate(const Value& value, const Evaluator& evaluator, int& budget) {
  if (value.constant()) return *value.constant();
  const Node* node = value.producer();
  if (!node || --budget < 0 || !(node->Is("Concat") || node->Is("Expand") || IsReshaping(*node))) {
    return {};
  }
  std::vector<Datum> operands;
  for (const Value* operand : node->inputs()) {
    operands.emplace_back(operand ? Evaluate(*operand, evaluator, budget) : Tensor());
    if (operand && operands.back().IsNone()) return {};
  }
  try {
    return evaluator.Run(*node, operands, {.max_bytes = kMaxIndexBytes})[0].tensor();
  } catch (const Error&) {
    return {};
  }
}

// Whether `indices` lists the positions of a box in order, from `start` on `axis` and 0 on others.
bool ListsInOrder(const Tensor& indices, int64_t axis, int64_t start) {
  const int64_t depth = indices.dim(-1);
  Ints position(depth, 0);
  const int64_t* listed = indices.data<int64_t>();
  for (int64_t row = 0; row < indices.size() / depth; ++row) {
    for (int64_t i = 0; i < depth; ++i) {
      if (*listed++ != position[i] + (i == axis ? start : 0)) return false;
    }
    for (int64_t i = depth - 1; i >= 0 && ++position[i] == indices.dim(i); --i) position[i] = 0;
  }
  return true;
}

// The span of its first operand that a ScatterND overwrites, if the updates have the span's shape.
std::optional<Span> WrittenSpan(const Node& scatter, const Evaluator& evaluator) {
  Value* x = scatter.input(0);
  const Value& listed = *scatter.input(1);
  const Value& updates = *scatter.input(2);
  const int64_t depth = listed.rank() - 1;
  if (scatter.String("reduction") != "none" || listed.dtype() != DType::kInt64 || depth < 1 ||
      depth > x->rank() || listed.dim(-1) != depth || updates.rank() != x->rank()) {
    return std::nullopt;
  }
  int64_t axis = 0;
  while (axis + 1 < depth && x->dim(axis) == listed.dim(axis)) ++axis;
  for (int64_t other = 0; other < x->rank(); ++other) {
    const Dim size = other < depth ? listed.dim(other) : x->dim(other);
    if (updates.dim(other) != size || (other != axis && x->dim(other) != size)) return std::nullopt;
  }
  int budget = kMaxIndexNodes;
  const Tensor indices = Evaluate(listed, evaluator, budget);
  if (!indices.defined() || indices.size() == 0 || !x->dim(axis).IsNumber()) return std::nullopt;
  const int64_t start = indices.IntAt(axis);
  const int64_t length = indices.dim(axis);
  if (start < 0 || start > x->dim(axis).number() - length || !ListsInOrder(indices, axis, start)) {
    return std::nullopt;
  }
  return Span{x, axis, start, start + length};
}

Rule ReadOfScatter() {
  Rule rule("read_of_scatter", Numerics::kExact);
  const NodeVar scatter = rule.Shared(rule.Node("ScatterND", {rule.Rest()}));
  rule.Root({"Slice", "Gather"}, {scatter, rule.Rest()});
  const auto read = rule.Derive([](const Match& m) { return SpanOf(m.root()); });
  const auto written =
      rule.Derive([=](const Match& m) { return WrittenSpan(m.node(scatter), m.evaluator()); });
  const auto misses = [=](const Match& m) {
    return m[read]->end <= m[written]->start || m[written]->end <= m[read]->start;
  };
  rule.Where([=](const Match& m) {
    return m[scatter]->use_count() <= kMaxReaders && m[read] && m[written] &&
           m[read]->axis == m[written]->axis;
  });
  rule.Require("one_side", [=](const Match& m) {
    return misses(m) || (m[written]->start <= m[read]->start && m[read]->end <= m[written]->end)
               ? Verdict(true)
               : Verdict::No("it reads both old and new elements");
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Span span = *m[read];
    const int64_t offset = misses(m) ? 0 : m[written]->start;
    span.source = m.node(scatter).input(misses(m) ? 0 : 2);
    span.start -= offset;
    span.end -= offset;
    return EmitSpan(rw, span);
  });
  return rule;
}

// The parts of the result in order, from the writes that end at `last` and what they leave of the
// first one's operand. Empty unless a Concat of them takes no more nodes.
std::vector<Span> Parts(const Node& last, const Evaluator& evaluator) {
  size_t freed = 0;
  std::map<int64_t, Span> writes;
  Span axis_of_base = {};
  for (const Node* node = &last; node; node = node->input(0)->ProducedBy("ScatterND")) {
    const bool is_inner = node != &last;
    if (is_inner && (node->output()->use_count() > 1 || &node->graph() != &last.graph())) break;
    const std::optional<Span> span = WrittenSpan(*node, evaluator);
    if (!span || (is_inner && span->axis != axis_of_base.axis)) break;
    const auto next = writes.lower_bound(span->end);
    if (next != writes.begin() && std::prev(next)->second.end > span->start) break;
    axis_of_base = *span;
    // Computed indices are at least an Expand and a Concat.
    freed += node->input(1)->constant() ? 1 : 3;
    writes[span->start] = {node->input(2), span->axis, span->start, span->end};
  }
  if (writes.empty()) return {};
  Value* base = axis_of_base.source;
  const int64_t axis = axis_of_base.axis;
  std::vector<Span> parts;
  int64_t covered = 0;
  const auto keep_until = [&](int64_t end) {
    if (covered < end) parts.push_back({base, axis, covered, end});
  };
  for (const auto& [start, write] : writes) {
    keep_until(start);
    parts.push_back({write.source, axis, 0, write.end - start});
    covered = write.end;
  }
  keep_until(base->dim(axis).number());
  const size_t slices = parts.size() - writes.size();
  return slices < freed ? parts : std::vector<Span>();
}

// A chain is taken once, from its end. Reads on the way may yet be led past it.
bool EndsChain(const Value& result) {
  bool is_written_again = false;
  for (const Use& use : result.uses()) {
    const Node& reader = use.user();
    if (use.index() != 0 || !(reader.Is("ScatterND") || SpanOf(reader))) return true;
    is_written_again = is_written_again || reader.Is("ScatterND");
  }
  return !is_written_again;
}

Rule ScattersToConcat() {
  Rule rule("scatters_to_concat", Numerics::kExact);
  const NodeVar scatter = rule.Root("ScatterND", {rule.Rest()});
  const auto parts = rule.Derive([](const Match& m) { return Parts(m.root(), m.evaluator()); });
  rule.Where([=](const Match& m) { return EndsChain(*m[scatter]) && !m[parts].empty(); });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Values operands;
    for (const Span& part : m[parts]) operands.push_back(EmitSpan(rw, part));
    return operands.size() == 1 ? operands[0]
                                : rw.Emit("Concat", operands, {{"axis", m[parts][0].axis}});
  });
  return rule;
}

}  // namespace

PassDef ScatterChainPass() {
  return PassDef("scatter_chain_pass",
                 "Reads past assignments to fixed slices, and joins those that fill a tensor.")
      .Example("ScatterND(ScatterND(x, [[0]], a), [[1]], b)", "Concat(a, b)")
      .Applies({ReadOfScatter(), ScattersToConcat()});
}

}  // namespace tenon::movement
