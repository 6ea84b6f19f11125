// `x[..., a:b] = u` is exported as a ScatterND whose constant indices list one span of an axis in
// order. The result is u within the span and x outside it, so a read of either part need not wait
// for the copy, and writes that cover the axis between them are a Concat.
#include <algorithm>
#include <map>

#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "rewrite/conditions.h"

namespace tenon::movement {
namespace {

// Each reader of a ScatterND looks through its indices.
constexpr size_t kMaxReaders = 16;

// The span of its first operand that a ScatterND overwrites, if the updates have the span's shape.
std::optional<Span> WrittenSpan(const Node& scatter) {
  Value* x = scatter.input(0);
  const Tensor* indices = scatter.input(1)->constant();
  const Value& updates = *scatter.input(2);
  if (!indices || indices->size() == 0 || scatter.String("reduction") != "none" || x->rank() < 1 ||
      updates.rank() != x->rank() || indices->rank() - 1 != indices->dim(-1) ||
      indices->dim(-1) > x->rank()) {
    return std::nullopt;
  }
  const int64_t depth = indices->dim(-1);
  int64_t axis = 0;
  while (axis + 1 < depth && x->dim(axis) == indices->dim(axis)) ++axis;
  for (int64_t other = 0; other < x->rank(); ++other) {
    const Dim size = other < depth ? indices->dim(other) : x->dim(other);
    if (updates.dim(other) != size || (other != axis && x->dim(other) != size)) return std::nullopt;
  }
  const int64_t start = indices->IntAt(axis);
  if (!x->dim(axis).IsNumber() || start < 0 || start > x->dim(axis).number() - indices->dim(axis)) {
    return std::nullopt;
  }
  for (int64_t row = 0; row < indices->size() / depth; ++row) {
    for (int64_t i = depth - 1, rest = row; i >= 0; rest /= indices->dim(i--)) {
      const int64_t expected = rest % indices->dim(i) + (i == axis ? start : 0);
      if (indices->IntAt(row * depth + i) != expected) return std::nullopt;
    }
  }
  return Span{x, axis, start, start + indices->dim(axis)};
}

Rule ReadOfScatter() {
  Rule rule("read_of_scatter", Numerics::kExact);
  const NodeVar scatter = rule.Shared(rule.Node("ScatterND", {rule.Rest()}));
  rule.Root({"Slice", "Gather"}, {scatter, rule.Rest()});
  const auto read = rule.Derive([](const Match& m) { return SpanOf(m.root()); });
  const auto written = rule.Derive([=](const Match& m) { return WrittenSpan(m.node(scatter)); });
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
std::vector<Span> Parts(const Node& last) {
  std::map<int64_t, Span> writes;
  Span axis_of_base = {};
  for (const Node* node = &last; node; node = node->input(0)->ProducedBy("ScatterND")) {
    const bool is_inner = node != &last;
    if (is_inner && (node->output()->use_count() > 1 || &node->graph() != &last.graph())) break;
    const std::optional<Span> span = WrittenSpan(*node);
    if (!span || (is_inner && span->axis != axis_of_base.axis)) break;
    const auto next = writes.lower_bound(span->end);
    if (next != writes.begin() && std::prev(next)->second.end > span->start) break;
    axis_of_base = *span;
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
  return slices < writes.size() ? parts : std::vector<Span>();
}

Rule ScattersToConcat() {
  Rule rule("scatters_to_concat", Numerics::kExact);
  const NodeVar scatter = rule.Root("ScatterND", {rule.Rest()});
  const auto parts = rule.Derive([](const Match& m) { return Parts(m.root()); });
  // A chain is taken from its end, once.
  rule.Where([=](const Match& m) {
    const Node* reader = m[scatter]->OnlyUser();
    return !(reader && reader->Is("ScatterND") && reader->input(0) == m[scatter]) &&
           !m[parts].empty();
  });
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
