// Each pair (a, b) of a head's elements is turned through an angle:
//   (a cos - b sin, b cos + a sin)  =  (a, b) cos + (-b, a) sin
// A pair is one element from each half of the head or, if they are interleaved, two neighbours.

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/tensor/slicing.h"
#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "passes/recognition/rotary_tables.h"
#include "support/make_error.h"

namespace tenon::recognition {
namespace {

// Some part of `x`, cut in any of the ways that ColumnsOf understands.
Var PartOf(Rule& rule, Var x) {
  const NodeVar pairs = rule.Shared(rule.Node("Reshape", {x, rule.Rest()}));
  return rule.AnyOf({rule.Node({"Slice", "Split"}, {x, rule.Rest()}),
                     rule.Output(rule.Node("Split", {x, rule.Rest()}), 1),
                     rule.Node("Gather", {pairs, rule.Value("index")})});
}

// `like`'s shape, with `last` in place of its last size.
Type EndingIn(const Value& like, const Dims& last) {
  Type type = like.type();
  type.shape->pop_back();
  type.shape->insert(type.shape->end(), last.begin(), last.end());
  return type;
}

bool IsOnLastAxis(const Node& node) {
  return node.Int("axis") == -1 || node.Int("axis") == node.input(0)->rank() - 1;
}

// The places `start + i * step` along the last axis.
struct Columns {
  bool Is(const Dim& first, int64_t stride, const Value& part) const {
    return start == first && (step == stride || part.dim(-1) == 1);
  }

  Dim start;
  Dim step;
};

// Unknown unless `part` is cut from the last axis of `source` alone.
Columns ColumnsOf(const Value& part, const Value& source) {
  if (&part == &source) return {0, 1};
  const Node& node = *part.producer();
  if (node.Is("Split")) {
    return IsOnLastAxis(node) ? Columns{part.index() == 0 ? 0 : node.output()->dim(-1), 1}
                              : Columns{};
  }
  if (node.Is("Gather")) {
    const std::optional<double> index = SplatValue(node.input(1));
    const bool picks = IsOnLastAxis(node) && node.input(1)->rank() == 0 &&
                       (index == 0 || index == 1) &&
                       SameShape(node.input(0)->type(), EndingIn(source, {part.dim(-1), 2}));
    return picks ? Columns{index == 0 ? 0 : 1, 2} : Columns{};
  }
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(node);
  const auto whole = [](const AxisSlice& slice) { return slice.whole; };
  if (!slices || !std::all_of(slices->begin(), slices->end() - 1, whole)) return {};
  return {slices->back().start, slices->back().step};
}

// Whether `a` and `b` are the two elements of each pair in one run of the source's columns.
bool PairOff(const Value& a, const Value& b, const Value& source, bool interleaved) {
  const Dim pairs = a.dim(-1);
  if (source.rank() < 1 || !pairs.IsNumber() || pairs == 0 || b.dim(-1) != pairs) return false;
  const Columns first = ColumnsOf(a, source);
  const int64_t step = interleaved ? 2 : 1;
  return first.start.IsNumber() && first.Is(first.start, step, a) &&
         ColumnsOf(b, source).Is(first.start + (interleaved ? 1 : pairs), step, b);
}

// Two parts put together again: side by side, or stacked on a new last axis and flattened.
struct Joint {
  Joint(Rule& rule, Var first, Var second)
      : concat(rule.Node("Concat", {first, second})),
        columns{rule.Node(Trait::kReshapes, {first, rule.Rest()}),
                rule.Node(Trait::kReshapes, {second, rule.Rest()})},
        stack(rule.Node("Concat", {columns[0], columns[1]})),
        result(rule.AnyOf({concat, rule.Node(Trait::kReshapes, {stack, rule.Rest()})})) {}

  bool Interleaves(const Match& m) const { return m.Has(stack); }

  bool IsSound(const Match& m) const {
    if (!Interleaves(m)) return IsOnLastAxis(m.node(concat));
    const auto stands_upright = [&](Var column) {
      const Value& part = *m.node(column).input(0);
      return part.rank() > 0 && SameShape(m[column]->type(), EndingIn(part, {part.dim(-1), 1})) &&
             SameShape(m[result]->type(), EndingIn(part, {part.dim(-1) * 2}));
    };
    return IsOnLastAxis(m.node(stack)) && stands_upright(columns[0]) && stands_upright(columns[1]);
  }

  NodeVar concat;
  NodeVar columns[2];
  NodeVar stack;
  Var result;
};

// `per_pair` picks the left spelling, whose tables have an entry per pair and not per element.
Rule Rotation(bool per_pair) {
  Formula rule(per_pair ? "rotation_of_pairs" : "rotation_by_swapping");
  const Var source = rule.Value("x"), cos = rule.Value("cos"), sin = rule.Value("sin");
  const Var a = PartOf(rule, source), b = PartOf(rule, source);
  // Only a part of each head may be turned.
  const Var x = rule.AnyOf({source, rule.Shared(rule.Node("Slice", {source, rule.Rest()}))});
  const auto times = [&](Var v, Var table) { return rule.Product({v, table}); };
  const Joint joint = per_pair ? Joint(rule, rule.Node("Sub", {times(a, cos), times(b, sin)}),
                                       rule.Node("Add", {times(b, cos), times(a, sin)}))
                               : Joint(rule, rule.Node("Neg", {b}), a);
  rule.Root(per_pair ? joint.result : rule.Node("Add", {times(joint.result, sin), times(x, cos)}));

  rule.Require("whole_pairs", [=](const Match& m) -> Verdict {
    if (PairOff(*m[a], *m[b], *m[source], joint.Interleaves(m)) && joint.IsSound(m) &&
        (per_pair ||
         (m[x]->dim(-1) == m[a]->dim(-1) * 2 &&
          ColumnsOf(*m[x], *m[source]).Is(ColumnsOf(*m[a], *m[source]).start, 1, *m[x])))) {
      return true;
    }
    return Verdict::No(Format("'{}' and '{}' do not pair off the last axis of a {}", m[a]->name(),
                              m[b]->name(), ToString(m[source]->type())));
  });
  rule.Require("table_width", [=](const Match& m) -> Verdict {
    const Dim width = m[per_pair ? a : x]->dim(-1);
    if (m[cos]->dim(-1) == width && m[sin]->dim(-1) == width) return true;
    return Verdict::No(Format("the tables are {} and {}, not {} wide", ToString(m[cos]->type()),
                              ToString(m[sin]->type()), ToString(width)));
  });
  rule.Require("target_has_operator", [=](const Match& m) {
    return CanRun(m, m.target().runs ? "tenon.Rotary" : "RotaryEmbedding", source);
  });
  rule.Require("standard_tables", [=](const Match& m) -> Verdict {
    if (m.target().runs) return true;
    const Verdict verdict = FitsRotaryEmbedding(*m[cos], *m[a], joint.Interleaves(m));
    return verdict ? FitsRotaryEmbedding(*m[sin], *m[a], joint.Interleaves(m)) : verdict;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const bool interleaved = joint.Interleaves(m);
    const Attributes attributes = interleaved ? Attributes{{"interleaved", 1}} : Attributes{};
    Value* turned = m[per_pair ? source : x];
    if (const int64_t size = m[a]->dim(-1).number() * 2; turned->dim(-1) != size) {
      const int64_t start = ColumnsOf(*m[a], *turned).start.number();
      turned = rw.Emit("Slice",
                       {turned, rw.IntList({start}), rw.IntList({start + size}), rw.IntList({-1})});
    }
    if (m.target().runs) return rw.Emit("tenon.Rotary", {turned, m[cos], m[sin]}, attributes);
    return rw.Emit("RotaryEmbedding",
                   {turned, EmitPairTable(rw, m[cos], turned, interleaved),
                    EmitPairTable(rw, m[sin], turned, interleaved)},
                   attributes);
  });
  return rule;
}

// Where tenon runs it, the standard's operator is spelt out for the rules above to find.
Rule SpellOutStandard() {
  Rule rule("spell_out_standard", Numerics::kExact);
  const Var x = rule.Value("x");
  rule.Root("RotaryEmbedding", {x, rule.Rest()});

  rule.Where([=](const Match& m) {
    return m.target().runs && m[x]->dtype() == DType::kFloat32 && m[x]->dim(-1).IsNumber() &&
           (m[x]->rank() == 3 || m[x]->rank() == 4);
  });
  rule.Replace([](const Match& m, Rewriter& rw) { return rw.Decompose(m.root()); });
  return rule;
}

}  // namespace

PassDef RotaryEmbeddingFusePass() {
  return PassDef("rotary_embedding_fuse_pass",
                 "Finds rotary position embedding, by halves or interleaved. A target that runs "
                 "gets tenon.Rotary, which takes the tables as they are.")
      .Example("x * cos + Concat(-x[..., half:], x[..., :half]) * sin",
               "RotaryEmbedding(x, cos[..., :half], sin[..., :half])")
      .Applies({Rotation(/*per_pair=*/false), Rotation(/*per_pair=*/true), SpellOutStandard()});
}

}  // namespace tenon::recognition
