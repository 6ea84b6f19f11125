// Cutting and joining compose: a box of a box is a box, a row of rows is a row, a part of a Concat
// is a part of one operand, and neighbouring parts of one value are a larger part of it.
#include <algorithm>

#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "passes/movement/rearrangement.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// Each reader of a Concat looks through its operands, so one of the two numbers must be small.
constexpr size_t kFew = 64;
// Constants are joined only while the copy is cheap.
constexpr size_t kMaxJoinedBytes = 1 << 16;
// A Gather stores an index for each row, and copies rows one by one.
constexpr int64_t kMaxPicks = 1024;
constexpr int64_t kLongRow = 16;

// Position i of the outer slice is position `inner.start + i * inner.step` of the source.
std::optional<Bounds> Compose(const Bounds& inner, const Bounds& outer) {
  if (inner.step < 0 || outer.step < 0 || inner.start < 0 || outer.start < 0) return std::nullopt;
  const auto in_source = [&](int64_t position) { return Dim(position) * inner.step + inner.start; };
  Dim end;
  if (outer.end == kToTheEnd) {
    end = inner.end;
  } else if (outer.end >= 0 && inner.end >= 0) {
    end = Min(in_source(outer.end), inner.end);
  } else if (outer.end < 0 && inner.step == 1 && (inner.end < 0 || inner.end == kToTheEnd)) {
    end = Dim(outer.end) + std::min<int64_t>(inner.end, 0);
  }
  const std::optional<Ints> n =
      ToNumbers({in_source(outer.start), end, Dim(inner.step) * outer.step});
  return n ? std::optional(Bounds{(*n)[0], (*n)[1], (*n)[2]}) : std::nullopt;
}

Rule SliceOfSlice() {
  Rule rule("slice_of_slice", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar inner = rule.Shared(rule.Node("Slice", {x, rule.Rest()}));
  rule.Root("Slice", {inner, rule.Rest()});
  const auto box = rule.Derive([=](const Match& m) -> std::optional<Box> {
    std::optional<Box> both = BoxOf(m.node(inner));
    const std::optional<Box> outer = BoxOf(m.root());
    if (!both || !outer) return std::nullopt;
    for (const auto& [axis, bounds] : *outer) {
      const auto first = both->find(axis);
      const std::optional<Bounds> composed =
          first == both->end() ? bounds : Compose(first->second, bounds);
      if (!composed) return std::nullopt;
      (*both)[axis] = *composed;
    }
    return both;
  });
  rule.Require("bounds_compose", [=](const Match& m) {
    return m[box] ? Verdict(true) : Verdict::No("the joint bounds depend on run-time sizes");
  });
  rule.Replace([=](const Match& m, Rewriter& rw) { return EmitSlice(rw, m[x], *m[box]); });
  return rule;
}

Rule SqueezedSlice() {
  Rule rule("squeezed_slice", Numerics::kExact);
  const NodeVar slice = rule.Node("Slice", {rule.Rest()});
  const NodeVar squeezed = rule.Root(ReshapingOps(), {slice, rule.Rest()});
  const auto span = rule.Derive([=](const Match& m) { return SpanOf(m.node(slice)); });
  rule.Where([=](const Match& m) {
    if (!m[span] || m[span]->end - m[span]->start != 1) return false;
    Dims shape = *m[slice]->type().shape;
    shape.erase(shape.begin() + m[span]->axis);
    return m[squeezed]->type().shape == shape;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Span dropped = *m[span];
    dropped.drops_axis = true;
    return EmitSpan(rw, dropped);
  });
  return rule;
}

Rule UnsqueezedGather() {
  Rule rule("unsqueezed_gather", Numerics::kExact);
  const Var x = rule.Value("x"), index = rule.Value("index");
  const NodeVar gather = rule.Node("Gather", {x, index});
  const NodeVar unsqueezed = rule.Root(ReshapingOps(), {gather, rule.Rest()});
  rule.Where([=](const Match& m) {
    const std::optional<int64_t> axis = AxisOf(m.node(gather));
    if (!axis || !m[index]->constant() || m[index]->rank() != 0) return false;
    Dims shape = *m[x]->type().shape;
    shape[*axis] = 1;
    return m[unsqueezed]->type().shape == shape;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) -> Rule::Results {
    return rw.Clone(m.node(gather), {m[x], rw.Constant(m.Constant(index).Reshaped({1}))});
  });
  return rule;
}

std::optional<Span> SpanWithinOperand(const Node& concat, Span span) {
  if (AxisOf(concat) != span.axis) return std::nullopt;
  for (Value* operand : concat.inputs()) {
    const Dim size = operand->dim(span.axis);
    if (!size.IsNumber() || span.start < 0) break;
    span.source = operand;
    if (span.end <= size.number()) return span;
    span.start -= size.number();
    span.end -= size.number();
  }
  return std::nullopt;
}

Rule PartOfConcat() {
  Rule rule("part_of_concat", Numerics::kExact);
  const NodeVar concat = rule.Shared(rule.Node("Concat", {rule.Rest()}));
  rule.Root({"Slice", "Gather"}, {concat, rule.Rest()});
  const auto span = rule.Derive([=](const Match& m) {
    const std::optional<Span> part = SpanOf(m.root());
    return part ? SpanWithinOperand(m.node(concat), *part) : std::nullopt;
  });
  rule.Where([=](const Match& m) {
    return std::min(m[concat]->use_count(), m.node(concat).inputs().size()) <= kFew && m[span];
  });
  rule.Replace([=](const Match& m, Rewriter& rw) { return EmitSpan(rw, *m[span]); });
  return rule;
}

Rule SplitOfConcat() {
  Rule rule("split_of_concat", Numerics::kExact);
  const NodeVar concat = rule.Shared(rule.Node("Concat", {rule.Rest()}));
  rule.Root("Split", {concat, rule.Rest()});
  rule.Where([=](const Match& m) {
    const Values& parts = m.node(concat).inputs();
    const Values& results = m.root().outputs();
    const std::optional<int64_t> axis = AxisOf(m.root());
    return axis && axis == AxisOf(m.node(concat)) &&
           std::equal(parts.begin(), parts.end(), results.begin(), results.end(),
                      [&](Value* a, Value* b) { return a->dim(*axis) == b->dim(*axis); });
  });
  rule.Replace([=](const Match& m, Rewriter&) { return m.node(concat).inputs(); });
  return rule;
}

bool JoinsAlike(const Node& a, const Node& b) {
  return a.Is("Concat") && b.Is("Concat") && &a.graph() == &b.graph() &&
         (a.Int("axis") == b.Int("axis") || (AxisOf(a) && AxisOf(a) == AxisOf(b)));
}

// A run of a Concat's operands that one value can stand for: `span`, or else their own Concat.
struct Piece {
  Values operands;
  std::optional<Span> span = {};
  size_t constant_bytes = 0;
};

struct Row {
  std::vector<Piece> pieces;
  bool is_shorter = false;
};

// The operands, with those of inner Concats that nothing else reads, and without the empty ones.
Values Leaves(const Node& concat) {
  Values leaves;
  Values pending(concat.inputs().rbegin(), concat.inputs().rend());
  while (!pending.empty()) {
    Value* operand = pending.back();
    pending.pop_back();
    const Node* inner = operand->producer();
    if (inner && operand->use_count() == 1 && JoinsAlike(*inner, concat)) {
      pending.insert(pending.end(), inner->inputs().rbegin(), inner->inputs().rend());
    } else if (operand->dim(concat.Int("axis")) != 0) {
      leaves.push_back(operand);
    }
  }
  return leaves.empty() ? Values{concat.input(0)} : leaves;
}

Row PlanRow(const Node& concat) {
  const Values leaves = Leaves(concat);
  Row row;
  for (auto leaf = leaves.begin(); leaf != leaves.end(); ++leaf) {
    const Node* producer = (*leaf)->producer();
    if (producer && producer->Is("Split") && (*leaf)->index() == 0 && AxisOf(concat) &&
        AxisOf(*producer) == AxisOf(concat)) {
      const Values& parts = producer->outputs();
      if (std::mismatch(parts.begin(), parts.end(), leaf, leaves.end()).first == parts.end()) {
        row.pieces.push_back({{producer->input(0)}});
        leaf += std::ssize(parts) - 1;
        continue;
      }
    }
    Piece piece = {{*leaf}};
    if (const Tensor* constant = (*leaf)->constant(); constant && IsComputable(constant->dtype())) {
      piece.constant_bytes = constant->byte_size();
    }
    if (producer && (*leaf)->use_count() == 1) piece.span = SpanOf(*producer);
    if (piece.span && (piece.span->drops_axis || piece.span->axis != AxisOf(concat))) {
      piece.span.reset();
    }
    Piece* last = row.pieces.empty() ? nullptr : &row.pieces.back();
    if (last && last->span && piece.span && last->span->source == piece.span->source &&
        last->span->end == piece.span->start) {
      last->span->end = piece.span->end;
      last->operands.push_back(*leaf);
    } else if (last && last->constant_bytes > 0 && piece.constant_bytes > 0 &&
               last->constant_bytes + piece.constant_bytes <= kMaxJoinedBytes) {
      last->constant_bytes += piece.constant_bytes;
      last->operands.push_back(*leaf);
    } else {
      row.pieces.push_back(std::move(piece));
    }
  }
  row.is_shorter = row.pieces.size() == 1 ||
                   !std::equal(row.pieces.begin(), row.pieces.end(), concat.inputs().begin(),
                               concat.inputs().end(), [](const Piece& piece, const Value* operand) {
                                 return piece.operands[0] == operand;
                               });
  return row;
}

Rule ShortenConcat() {
  Rule rule("shorten_concat", Numerics::kExact);
  const NodeVar concat = rule.Root("Concat", {rule.Rest()});
  const auto row = rule.Derive([](const Match& m) { return PlanRow(m.root()); });
  // Only the outermost of a tree is rewritten, so that each operand is copied once.
  rule.Where([=](const Match& m) {
    const Node* reader = m[concat]->OnlyUser();
    return !(reader && JoinsAlike(m.root(), *reader)) && m[row].is_shorter;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const auto join = [&](const Values& parts) {
      return parts.size() == 1 ? parts[0] : rw.Clone(m.root(), parts).output();
    };
    Values operands;
    for (const Piece& piece : m[row].pieces) {
      operands.push_back(piece.operands.size() == 1 ? piece.operands[0]
                         : piece.span ? EmitSpan(rw, *piece.span)
                                      : Folded(rw, m.evaluator(), join(piece.operands)));
    }
    return join(operands);
  });
  return rule;
}

// What a Concat takes of one value, if each of its operands is a span of it that nothing else
// reads.
struct Picks {
  Value* source = nullptr;
  Ints positions = {};
};

Picks PicksOf(const Node& concat) {
  Picks picks;
  for (const Value* operand : concat.inputs()) {
    const Node* producer = operand->use_count() == 1 ? operand->producer() : nullptr;
    const std::optional<Span> span = producer ? SpanOf(*producer) : std::nullopt;
    if (!span || span->drops_axis || span->axis != AxisOf(concat) ||
        (picks.source && picks.source != span->source) ||
        span->end - span->start > kMaxPicks - std::ssize(picks.positions)) {
      return {};
    }
    picks.source = span->source;
    for (int64_t position = span->start; position < span->end; ++position) {
      picks.positions.push_back(position);
    }
  }
  return picks;
}

// A roll, for one: the rows are copied once instead of twice.
Rule ReorderedRows() {
  Rule rule("reordered_rows", Numerics::kExact);
  rule.Root("Concat", {rule.Rest()});
  const auto picks = rule.Derive([](const Match& m) { return PicksOf(m.root()); });
  rule.Where([=](const Match& m) {
    if (m[picks].positions.empty()) return false;
    const Dims& shape = *m[picks].source->type().shape;
    return Product({shape.begin() + *AxisOf(m.root()) + 1, shape.end()}).LowerBound() >= kLongRow;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    return rw.Emit("Gather", {m[picks].source, rw.IntList(m[picks].positions)},
                   {{"axis", *AxisOf(m.root())}});
  });
  return rule;
}

bool SameFill(const Value* a, const Value* b) {
  if (a == b) return true;
  if ((a && !a->constant()) || (b && !b->constant())) return false;
  const auto fill = [&](const Value* value) {
    return value ? value->constant()->Reshaped({}) : Tensor::Zeros((a ? a : b)->dtype(), {});
  };
  return IsComputable((a ? a : b)->dtype()) && fill(a) == fill(b);
}

Rule PadOfPad() {
  Rule rule("pad_of_pad", Numerics::kExact);
  const Var x = rule.Value("x");
  const NodeVar inner = rule.Node("Pad", {x, rule.Rest()});
  const NodeVar outer = rule.Root("Pad", {inner, rule.Rest()});
  const auto sum = rule.Derive([=](const Match& m) -> std::optional<Ints> {
    const std::optional<Ints> a = PadsOf(m.node(inner)), b = PadsOf(m.root());
    if (!a || !b) return std::nullopt;
    Dims total;
    for (size_t i = 0; i < a->size(); ++i) {
      total.push_back((*a)[i] < 0 || (*b)[i] < 0 ? Dim() : Dim((*a)[i]) + (*b)[i]);
    }
    return ToNumbers(total);
  });
  rule.Where([=](const Match& m) { return m[sum].has_value(); });
  rule.Require("same_border", AllOf({AttrIs(inner, "mode", "constant"),
                                     AttrIs(outer, "mode", "constant"), [=](const Match& m) {
                                       return SameFill(m.node(inner).input(2), m.root().input(2))
                                                  ? Verdict(true)
                                                  : Verdict::No("the two may fill differently");
                                     }}));
  rule.Replace([=](const Match& m, Rewriter& rw) -> Rule::Results {
    return rw.Clone(m.root(), {m[x], rw.IntList(*m[sum]), m.root().input(2)});
  });
  return rule;
}

}  // namespace

PassDef SliceConcatChainPass() {
  return PassDef("slice_concat_chain_pass",
                 "Merges runs of Slice, Gather, Split, Concat and Pad, and drops joins that are "
                 "taken apart again.")
      .Example("Concat(Concat(a, b), Slice(x, [0], [2]), Slice(x, [2], [5]))",
               "Concat(a, b, Slice(x, [0], [5]))")
      .Applies({SliceOfSlice(), SqueezedSlice(), UnsqueezedGather(), PartOfConcat(),
                SplitOfConcat(), ShortenConcat(), ReorderedRows(), PadOfPad()});
}

}  // namespace tenon::movement
