// Axes that a node treats alike can be joined into one. So each node is done on a view of lower
// rank, between Reshapes that then cancel against their neighbours'.
#include <algorithm>
#include <utility>
#include <vector>

#include "backends/accelerator/legalize/legalizer.h"
#include "eval/indexing.h"
#include "ops/tensor/reshaping.h"
#include "ops/type_context.h"

namespace tenon::legalize {
namespace {

int64_t MaxRank(PieceEmitter& m) { return m.profile().max_rank.value_or(INT64_MAX); }

// `x`, of `shape`, as [the axes before `axis`, that axis, those after it].
Expr Around(PieceEmitter& m, Expr x, const Ints& shape, int64_t axis) {
  return m.Reshape(x, {SizeBetween(shape, 0, axis), shape[axis],
                       SizeBetween(shape, axis + 1, std::ssize(shape))});
}

// `shape` with ones in front, up to `rank`.
Ints Aligned(Ints shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// The elements of `x`, of `shape`, broadcast to `target` one axis at a time.
Expr Stretch(PieceEmitter& m, Expr x, Ints shape, const Ints& target) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == target[axis]) continue;
    x = Around(m, x, shape, axis).Apply("Expand", {m.IntList({1, target[axis], 1})});
    shape[axis] = target[axis];
  }
  return x;
}

// Joins neighbouring axes along which the same operands are broadcast.
Expr Elementwise(PieceEmitter& m) {
  const Ints result = FixedShape(m.node().output());
  Exprs inputs = m.inputs();
  std::vector<Ints> shapes;
  for (const Expr& input : inputs)
    shapes.push_back(Aligned(input ? FixedShape(input) : Ints(), result.size()));
  std::vector<Dims> joined(inputs.size());
  std::vector<bool> previous;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> varies;
    for (const Ints& shape : shapes) varies.push_back(shape[axis] != 1);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (varies != previous) joined[i].emplace_back(1);
      joined[i].back() = joined[i].back() * shapes[i][axis];
    }
    previous = std::move(varies);
  }
  const bool is_enough = std::ssize(joined[0]) <= MaxRank(m);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || inputs[i].rank() == 0) continue;
    inputs[i] = is_enough
                    ? m.Reshape(inputs[i], joined[i])
                    : m.Reshape(Stretch(m, inputs[i], shapes[i], result), {ElementCount(result)});
  }
  return Apply(m.node().op().id, inputs, m.node().attributes());
}

// Axes that stay neighbours move as one. If they are still too many, each in turn is brought to its
// place by a swap of two blocks, which has rank 4.
Expr Transpose(PieceEmitter& m) {
  Expr x = m.input();
  const Ints shape = FixedShape(x);
  std::vector<std::pair<int64_t, int64_t>> runs;  // First and last axis, in the result's order.
  for (const int64_t axis : TransposePermutation(m.node(), x.rank())) {
    if (shape[axis] == 1) continue;
    const bool follows = !runs.empty() && runs.back().second < axis &&
                         SizeBetween(shape, runs.back().second + 1, axis) == 1;
    if (!follows) runs.emplace_back(axis, axis);
    runs.back().second = axis;
  }
  auto now = runs;
  std::ranges::sort(now);
  Ints sizes;
  for (const auto& [first, last] : now) sizes.push_back(SizeBetween(shape, first, last + 1));
  const auto place_of = [&](const auto& run) { return std::ranges::find(now, run) - now.begin(); };
  const int64_t count = std::ssize(runs);
  if (count <= MaxRank(m)) {
    Ints order;
    for (const auto& run : runs) order.push_back(place_of(run));
    return m.Transpose(m.Reshape(x, ToDims(sizes)), order);
  }
  for (int64_t to = 0; to < count; ++to) {
    const int64_t from = place_of(runs[to]);
    if (from == to) continue;
    x = m.Reshape(x, {SizeBetween(sizes, 0, to), SizeBetween(sizes, to, from), sizes[from],
                      SizeBetween(sizes, from + 1, count)});
    x = m.Transpose(x, {0, 2, 1, 3});
    std::rotate(now.begin() + to, now.begin() + from, now.begin() + from + 1);
    std::rotate(sizes.begin() + to, sizes.begin() + from, sizes.begin() + from + 1);
  }
  return x;
}

// One batch axis; none for an operand that is a single matrix.
Expr MatMul(PieceEmitter& m) {
  Need("known_operator", m.node().input(0)->rank() > 1 && m.node().input(1)->rank() > 1,
       "it multiplies a vector");
  const Ints result = FixedShape(m.node().output());
  Exprs inputs;
  for (Expr x : m.inputs()) {
    const Ints shape = Aligned(FixedShape(x), result.size());
    Ints target = result;
    std::copy(shape.end() - 2, shape.end(), target.end() - 2);
    const int64_t batch_rank = std::ssize(shape) - 2;
    Dims matrices = {x.dim(-2), x.dim(-1)};
    if (SizeBetween(shape, 0, batch_rank) > 1) {
      x = Stretch(m, x, shape, target);
      matrices.insert(matrices.begin(), SizeBetween(target, 0, batch_rank));
    }
    inputs.push_back(m.Reshape(x, matrices));
  }
  return Apply("MatMul", inputs);
}

Expr Slice(PieceEmitter& m) {
  Expr x = m.input();
  Ints shape = FixedShape(x);
  for (const auto& [axis, positions] : SlicedPositions(m.node())) {
    x = m.Take(Around(m, x, shape, axis), 1, positions);
    shape[axis] = std::ssize(positions);
  }
  return x;
}

// For the reductions that give the same when done one axis at a time.
Expr Reduce(PieceEmitter& m) {
  Expr x = m.input();
  Ints shape = FixedShape(x);
  const Ints axes = ReducedAxes(m.node());
  // Along no axis each element is reduced by itself, of which ReduceL1 gives the magnitude.
  if (axes.empty())
    return m.Reshape(x, {ElementCount(shape), 1}).Apply(m.node().op().id, {m.IntList({1})});
  for (const int64_t axis : axes) {
    x = Around(m, x, shape, axis).Apply(m.node().op().id, {m.IntList({1})});
    shape[axis] = 1;
  }
  return x;
}

// The first `count` operands are viewed around the node's `axis`.
Exprs AlongAxis(PieceEmitter& m, size_t count) {
  Exprs inputs = m.inputs();
  const int64_t axis = NormalizeAxis(m.node().Int("axis"), std::ssize(ShapeOf(inputs[0])));
  for (size_t i = 0; i < count; ++i) inputs[i] = Around(m, inputs[i], FixedShape(inputs[i]), axis);
  if (m.node().Is("Gather"))
    inputs[1] = m.Reshape(inputs[1], {inputs[1].value()->type().ElementCount()});
  return m.Redo(inputs, {{"axis", 1}});
}

// With the right elements, in any shape.
Exprs AtLowRank(PieceEmitter& m) {
  const Node& node = m.node();
  if (Has(node, Trait::kReshapes)) return {m.input()};
  if (Has(node, Trait::kElementwise)) return {Elementwise(m)};
  if (node.Is("Transpose")) return {Transpose(m)};
  if (node.Is("MatMul")) return {MatMul(m)};
  if (node.Is("Slice")) return {Slice(m)};
  if (node.Is("Concat")) return AlongAxis(m, node.inputs().size());
  if (node.Is("Expand")) {
    const Ints result = FixedShape(node.output());
    return {Stretch(m, m.input(), Aligned(FixedShape(m.input()), result.size()), result)};
  }
  if (node.IsOneOf({"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"}) ||
      (node.Is("ReduceMean") && IsFloat(m.input().dtype()))) {
    return {Reduce(m)};
  }
  Need("known_operator",
       node.IsOneOf(
           {"ArgMax", "ArgMin", "Gather", "Hardmax", "LogSoftmax", "Softmax", "Split", "TopK"}),
       "no view of lower rank is known for it");
  return AlongAxis(m, 1);
}

Exprs Legalize(PieceEmitter& m) {
  Exprs results = AtLowRank(m);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = m.Reshape(results[i], ShapeOf(m.node().output(i)));
  return results;
}

bool Concerns(const Profile& profile, const Node& node) {
  const auto is_high = [&](const Value* v) { return v && v->rank() > *profile.max_rank; };
  return profile.max_rank && !node.Is("Reshape") &&
         (std::ranges::any_of(node.inputs(), is_high) ||
          std::ranges::any_of(node.outputs(), is_high));
}

// reshape_chain_pass would do so too, but would also join the transposes again.
void JoinReshapes(Rewriter& rewriter, const Profile& profile) {
  if (!profile.max_rank) return;
  rewriter.ForEachNode([&](Node& node) {
    if (!node.Is("Reshape") || node.input(0)->rank() <= *profile.max_rank) return;
    const Node* inner = node.input(0)->ProducedBy("Reshape");
    const std::optional<Ints> shape = node.output()->type().FixedShape();
    if (!inner || !shape || ElementCount(*shape) == 0) return;
    rewriter.Replace(node, [&] {
      return Values{rewriter.Emit("Reshape", {inner->input(0), rewriter.IntList(*shape)})};
    });
  });
}

}  // namespace

Legalizer RankLegalizer() {
  return {"rank_legalize_pass",
          "Does a node whose tensors have more axes than a chip takes on a view with fewer.",
          "Transpose(x[1, 4, 7, 4, 7, 96], perm=[0, 1, 3, 2, 4, 5])",
          "Reshape(Transpose(Reshape(x, [4, 7, 4, 672]), perm=[0, 2, 1, 3]))",
          {"known_operator", "constant_operands", "fixed_sizes"},
          Legalize,
          /*legalizes=*/{},
          Concerns,
          [](const Node&, const Breach& breach) { return breach.aspect == Aspect::kAnyRank; },
          JoinReshapes};
}

}  // namespace tenon::legalize
