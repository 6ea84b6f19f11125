// Reshape, Flatten, Squeeze and Unsqueeze keep the elements in order, as does a Transpose that
// moves only axes of size 1, so a run of them is decided by its first and last shapes. A reduction
// can keep or drop its axes itself.

#include "passes/movement/axis_operators.h"
#include "passes/movement/chains.h"
#include "passes/movement/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

// A 0 in the target, written or computed, copies from the Reshape's own operand.
Verdict CopiesAlike(const Node& reshape, const Value& inner, const Value& x) {
  if (reshape.Int("allowzero") != 0) return true;
  const Dim length = reshape.input(1)->type().ElementCount();
  if (!length.IsNumber() || length.number() > kMaxTrackedElements) {
    return Verdict::No("the length of the target is not known");
  }
  const Dims target = KnownElements(reshape.input(1)).value_or(Dims(length.number()));
  for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
    const Dim& size = target[axis];
    const Dim copied = inner.dim(axis);
    const bool past_rank = inner.rank() >= 0 && axis >= inner.rank();
    const bool stays_zero =
        reshape.output()->dim(axis) == size && ZeroImpliesZero(size, x.dim(axis));
    if (!ProvablyDifferent(size, 0) && !stays_zero && !past_rank && copied != x.dim(axis)) {
      return Verdict::No(Format("entry {} of the target may be 0, which copies a size of '{}'",
                                axis, inner.name()));
    }
  }
  return true;
}

// For targets that are computed, which no plan of constants can stand for.
Rule ReshapeOfReshape() {
  Rule rule("reshape_of_reshape", Numerics::kExact);
  const Var x = rule.Value("x"), target = rule.Value("target");
  const NodeVar inner = rule.Shared(rule.Node(ReshapingOps(), {x, rule.Rest()}));
  rule.Root("Reshape", {inner, target});
  rule.Require("zeros_copy_alike",
               [=](const Match& m) { return CopiesAlike(m.root(), *m[inner], *m[x]); });
  rule.Replace([=](const Match& m, Rewriter& rw) -> Rule::Results {
    return rw.Clone(m.root(), {m[x], m[target]});
  });
  return rule;
}

// A Gather that takes every position once, in order.
Rule GatherInOrder() {
  Rule rule("gather_in_order", Numerics::kExact);
  const Var x = rule.Value("x"), indices = rule.Value("indices");
  const NodeVar gather = rule.Root("Gather", {x, indices});
  const auto steps = rule.Derive([=](const Match& m) -> std::optional<Steps> {
    const Dim size = m[x]->dim(m.root().Int("axis"));
    const Tensor* listed = m[indices]->constant();
    if (!listed || size != listed->size() || m[gather]->rank() < 0) return std::nullopt;
    for (int64_t i = 0; i < listed->size(); ++i) {
      if (listed->IntAt(i) != i && listed->IntAt(i) != i - listed->size()) return std::nullopt;
    }
    std::optional<Rearrangement> view = RearrangementOf(*m[x]);
    if (!view) return std::nullopt;
    view->Reshape(*m[gather]->type().shape);
    return view->Plan();
  });
  rule.Where([=](const Match& m) { return m[steps].has_value(); });
  rule.Replace([=](const Match& m, Rewriter& rw) { return EmitSteps(rw, m[x], *m[steps]); });
  return rule;
}

// Whether the root gives the reduction's result the shape that the other `keepdims` would.
bool TogglesKeptAxes(const Node& reduce, const Node& root) {
  const std::optional<Ints> axes = ReducedAxesOf(reduce);
  std::optional<Rearrangement> view = RearrangementOf(*reduce.output());
  if (!axes || !view) return false;
  Dims toggled = view->result_shape();
  if (reduce.Int("keepdims") == 0) {
    for (const int64_t axis : *axes) toggled.insert(toggled.begin() + axis, 1);
  } else {
    for (auto axis = axes->rbegin(); axis != axes->rend(); ++axis) {
      toggled.erase(toggled.begin() + *axis);
    }
  }
  return view->Append(root) && view->result_shape() == toggled;
}

Rule ReshapeOfReduction() {
  Rule rule("reshape_of_reduction", Numerics::kExact);
  const NodeVar reduce =
      rule.Node({"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                 "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
                {rule.Rest()});
  rule.Root(ReshapingOps(), {reduce, rule.Rest()});
  rule.Where([=](const Match& m) { return TogglesKeptAxes(m.node(reduce), m.root()); });
  rule.Replace([=](const Match& m, Rewriter& rw) -> Rule::Results {
    const Node& node = m.node(reduce);
    return rw.Clone(node, node.inputs(), {{"keepdims", node.Int("keepdims") == 0}});
  });
  return rule;
}

Rule FlattenedGlobalPool() {
  Rule rule("flattened_global_pool", Numerics::kReassociates);
  const Var x = rule.Value("x");
  const NodeVar pool = rule.Node({"GlobalAveragePool", "GlobalMaxPool"}, {x});
  const NodeVar flat = rule.Root(ReshapingOps(), {pool, rule.Rest()});
  rule.Where([=](const Match& m) {
    // Runtimes pool images in their convolutions' own layout, which a reduction would first undo.
    const bool is_image = m[x]->rank() == 4;
    const Node* source = m[x]->producer();
    return m[x]->rank() >= 3 && !is_image && !(source && Has(*source, Trait::kQuantization)) &&
           m[flat]->type().shape == Dims{m[x]->dim(0), m[x]->dim(1)};
  });
  rule.Replace([=](const Match& m, Rewriter& rw) {
    Ints axes;
    for (int64_t axis = 2; axis < m[x]->rank(); ++axis) axes.push_back(axis);
    return rw.Emit(m.node(pool).Is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean",
                   {m[x], rw.IntList(axes)}, {{"keepdims", 0}});
  });
  return rule;
}

}  // namespace

PassDef ReshapeChainPass() {
  return PassDef("reshape_chain_pass",
                 "Writes each run of reshapes and transposes in the fewest nodes, and lets a "
                 "reduction keep or drop its own axes.")
      .Example("Reshape(Unsqueeze(Flatten(x), [0]), [6, 4])", "Reshape(x, [6, 4])")
      .Applies({ShortenChain("chain_to_reshape", ReshapingOps()),
                ShortenChain("chain_to_transpose", "Transpose"), ReshapeOfReshape(),
                GatherInOrder(), ReshapeOfReduction(), FlattenedGlobalPool()});
}

}  // namespace tenon::movement
