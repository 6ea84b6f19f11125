// Each pair (a, b) of a head's elements is turned through an angle:
//   (a cos - b sin, b cos + a sin)  =  (a, b) cos + (-b, a) sin
// A pair is one element from each half of the head or, if they are interleaved, two neighbours.

#include <optional>

#include "ops/tensor/slicing.h"
#include "passes/recognition/formula.h"
#include "passes/recognition/passes.h"
#include "passes/recognition/rotary_tables.h"
#include "support/errors.h"

namespace tenon::recognition {
namespace {

// Some part of `x`, cut in any of the ways that Takes understands.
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

// Whether `part` is element `which` of each of x's pairs.
bool Takes(const Value& part, const Value& x, int64_t which, bool interleaved) {
  const int64_t pairs = x.dim(-1).number() / 2;
  const Node& node = *part.producer();
  if (part.dim(-1) != pairs) return false;
  if (node.Is("Split")) {
    return !interleaved && IsOnLastAxis(node) && node.output()->dim(-1) == pairs &&
           static_cast<int64_t>(part.index()) == which;
  }
  if (node.Is("Gather")) {
    return interleaved && IsOnLastAxis(node) && node.input(1)->rank() == 0 &&
           SplatValue(node.input(1)) == which &&
           SameShape(node.input(0)->type(), EndingIn(x, {pairs, 2}));
  }
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(node);
  if (!slices) return false;
  for (size_t axis = 0; axis + 1 < slices->size(); ++axis) {
    if (!(*slices)[axis].whole) return false;
  }
  return slices->back().start == (interleaved ? which : which * pairs) &&
         (pairs == 1 || slices->back().step == (interleaved ? 2 : 1));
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
  const Var x = rule.Value("x"), cos = rule.Value("cos"), sin = rule.Value("sin");
  const Var a = PartOf(rule, x), b = PartOf(rule, x);
  const auto times = [&](Var v, Var table) { return rule.Product({v, table}); };
  const Joint joint = per_pair ? Joint(rule, rule.Node("Sub", {times(a, cos), times(b, sin)}),
                                       rule.Node("Add", {times(b, cos), times(a, sin)}))
                               : Joint(rule, rule.Node("Neg", {b}), a);
  rule.Root(per_pair ? joint.result : rule.Node("Add", {times(joint.result, sin), times(x, cos)}));

  rule.Require("whole_pairs", [=](const Match& m) -> Verdict {
    const Dim size = m[x]->dim(-1);
    const bool interleaved = joint.Interleaves(m);
    if (size.IsNumber() && size != 0 && Mod(size, 2) == 0 && joint.IsSound(m) &&
        Takes(*m[a], *m[x], 0, interleaved) && Takes(*m[b], *m[x], 1, interleaved)) {
      return true;
    }
    return Verdict::No(Format("'{}' and '{}' do not pair off the last axis of a {}", m[a]->name(),
                              m[b]->name(), ToString(m[x]->type())));
  });
  rule.Require("table_width", [=](const Match& m) -> Verdict {
    const Dim width = m[per_pair ? a : x]->dim(-1);
    if (m[cos]->dim(-1) == width && m[sin]->dim(-1) == width) return true;
    return Verdict::No(Format("the tables are {} and {}, not {} wide", ToString(m[cos]->type()),
                              ToString(m[sin]->type()), ToString(width)));
  });
  rule.Require("target_has_operator", [=](const Match& m) {
    return CanRun(m, m.target().runs ? "tenon.Rotary" : "RotaryEmbedding", x);
  });
  rule.Require("standard_tables", [=](const Match& m) -> Verdict {
    if (m.target().runs) return true;
    const Verdict verdict = FitsRotaryEmbedding(*m[cos], *m[x], joint.Interleaves(m));
    return verdict ? FitsRotaryEmbedding(*m[sin], *m[x], joint.Interleaves(m)) : verdict;
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    const bool interleaved = joint.Interleaves(m);
    const Attributes attributes = interleaved ? Attributes{{"interleaved", 1}} : Attributes{};
    if (m.target().runs) return rw.Emit("tenon.Rotary", {m[x], m[cos], m[sin]}, attributes);
    return rw.Emit("RotaryEmbedding",
                   {m[x], EmitPairTable(rw, m[cos], m[x], interleaved),
                    EmitPairTable(rw, m[sin], m[x], interleaved)},
                   attributes);
  });
  return rule;
}

}  // namespace

PassDef RotaryEmbeddingFusePass() {
  return PassDef("rotary_embedding_fuse_pass",
                 "Finds rotary position embedding, by halves or interleaved. A target that runs "
                 "gets tenon.Rotary, which takes the tables as they are.")
      .Example("x * cos + Concat(-x[..., half:], x[..., :half]) * sin",
               "RotaryEmbedding(x, cos[..., :half], sin[..., :half])")
      .Applies({Rotation(/*per_pair=*/false), Rotation(/*per_pair=*/true)});
}

}  // namespace tenon::recognition
