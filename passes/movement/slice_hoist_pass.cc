// A classifier on top of a transformer reads one token, but the last layer computes them all. Where
// all that is read of a node is one position of an axis along which it does not mix, the position
// is taken from its operands instead:
//
//   Slice(f(x, w)) = f(Slice(x), w)
//
// Nodes are visited backwards, so a slice climbs in one sweep for as far as it can.

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/interfaces.h"
#include "ops/transformer/attention.h"
#include "passes/movement/axis_operators.h"
#include "passes/movement/passes.h"
#include "rewrite/conditions.h"
#include "support/make_error.h"

namespace tenon::movement {
namespace {

struct Position {
  int64_t axis;
  // From the end if it is negative, which it is only if the axis has no fixed size.
  int64_t index;

  bool operator==(const Position&) const = default;
};

// What a Slice or a Gather takes, if that is one position.
std::optional<Position> PositionOf(const Node& node) {
  if (!node.IsOneOf({"Gather", "Slice"})) return std::nullopt;
  if (const std::optional<Span> span = SpanOf(node)) {
    if (span->end - span->start != 1) return std::nullopt;
    return Position{span->axis, span->start};
  }
  // These two lie within any axis that is not empty.
  const auto if_at_an_end = [](int64_t axis, int64_t index) {
    return index == 0 || index == -1 ? std::optional(Position{axis, index}) : std::nullopt;
  };
  if (node.Is("Gather")) {
    const std::optional<int64_t> axis = AxisOf(node);
    const std::optional<Ints> indices = KnownNumbers(node.input(1));
    if (!axis || !indices || indices->size() != 1 || node.input(1)->rank() > 1) return std::nullopt;
    return if_at_an_end(*axis, indices->front());
  }
  const std::optional<Box> box = BoxOf(node);
  if (!box || box->size() != 1) return std::nullopt;
  const auto& [axis, bounds] = *box->begin();
  if (bounds != Bounds{0, 1} && bounds != Bounds{-1, kToTheEnd}) return std::nullopt;
  return if_at_an_end(axis, bounds.start);
}

// The one position that all the readers of a node's results take.
std::optional<Position> OnlyPositionRead(const Node& node) {
  std::optional<Position> only;
  for (const Value* result : node.outputs()) {
    for (const Use& use : result->uses()) {
      const Node& reader = use.user();
      if (reader.IsReturn() || &reader.graph() != &node.graph() || reader.input(0) != result)
        return std::nullopt;
      const std::optional<Position> position = PositionOf(reader);
      if (!position || (only && only != position)) return std::nullopt;
      only = position;
    }
  }
  return only;
}

// For each operand, its axis that runs along one of the results'; none if all of it is needed.
using Axes = std::vector<std::optional<int64_t>>;

// Finds the axes of operands from `first` on, which are broadcast so that `back` axes follow it.
// False if it is not known whether one is.
bool AlignBroadcast(const Node& node, size_t first, int64_t back, const Dim& size, Axes& axes) {
  for (size_t index = first; index < axes.size(); ++index) {
    const Value* operand = node.input(index);
    if (!operand) continue;
    if (operand->rank() < 0) return false;
    const int64_t own = operand->rank() - 1 - back;
    if (own < 0 || operand->dim(own) == 1) continue;
    if (operand->dim(own) != size) return false;
    axes[index] = own;
  }
  return true;
}

// The operand's axis that a reshape leaves as it is.
std::optional<int64_t> AxisBeforeReshape(const Value& x, const Value& y, int64_t axis) {
  Dim wanted = 1, before = 1;
  for (int64_t i = 0; i < axis; ++i) wanted = wanted * y.dim(i);
  for (int64_t own = 0; own < x.rank(); before = before * x.dim(own++)) {
    if (before == wanted && x.dim(own) == y.dim(axis)) return own;
  }
  return std::nullopt;
}

std::optional<Axes> OperandAxes(const Node& node, int64_t axis) {
  const Value& y = *node.output();
  const int64_t back = y.rank() - 1 - axis;
  Axes axes(node.inputs().size());
  const auto with_broadcast = [&](size_t first, int64_t following) {
    return AlignBroadcast(node, first, following, y.dim(axis), axes) ? std::optional(axes)
                                                                     : std::nullopt;
  };
  if (Has(node, Trait::kElementwise) && !Has(node, Trait::kRandom) && !node.Is("tenon.Assume"))
    return with_broadcast(0, back);
  if (node.Is("tenon.SkipLayerNorm") && back > 0) return with_broadcast(0, back);
  if (AxisRoleOf(node) == AxisRole::kNormalizesFromAxis && AxisOf(node) > axis)
    return with_broadcast(0, back);
  const bool is_layer =
      node.Is("tenon.FullyConnected") || (node.Is("MatMul") && node.input(1)->rank() == 2);
  if (is_layer && back > 0) {
    constexpr size_t kResidual = 3;
    axes[0] = axis;
    return with_broadcast(kResidual, back);
  }
  if (node.Is(kMultiHeadAttention) && ResultAxes(node)[axis] == 's') {
    const auto own = static_cast<int64_t>(LayoutOfOperand(node, kQueries).axes.find('s'));
    if (node.input(kQueries)->rank() < 0 || node.input(kQueries)->dim(own) != y.dim(axis))
      return std::nullopt;
    axes[kQueries] = own;
    return with_broadcast(kFirstStepOperand, 1);
  }
  if (node.Is("Transpose")) {
    const Ints order = node.IntsOr("perm", {});
    axes[0] = order.empty() ? back : order[axis];
  } else if (node.Is("Unsqueeze") || (node.Is("Squeeze") && node.input(1)) ||
             (node.Is("Reshape") && y.type().ElementCount().IsNumber())) {
    axes[0] = AxisBeforeReshape(*node.input(0), y, axis);
  }
  return !axes.empty() && axes[0] ? std::optional(axes) : std::nullopt;
}

void Hoist(Node& node, const Position& position, const Axes& axes, Rewriter& rewriter) {
  const Bounds bounds = {position.index, position.index == -1 ? kToTheEnd : position.index + 1};
  Values operands = node.inputs();
  for (size_t index = 0; index < axes.size(); ++index) {
    if (const std::optional<int64_t> axis = axes[index])
      operands[index] = EmitSlice(rewriter, operands[index], {{*axis, bounds}});
  }
  if (node.Is("Reshape")) {
    Ints shape;
    for (int64_t axis = 0; axis < node.output()->rank(); ++axis)
      shape.push_back(axis == position.axis ? 1 : node.output()->dim(axis).number());
    operands[1] = rewriter.IntList(shape);
  }
  const Node& narrow = rewriter.Clone(node, operands);
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    std::vector<Node*> readers;
    for (const Use& use : node.output(index)->uses()) readers.push_back(&use.user());
    for (Node* reader : readers) {
      Value* part = narrow.output(index);
      // A Gather may drop the axis, and fails if that is empty.
      if (reader->Is("Gather")) {
        const Tensor zero = Tensor::Zeros(DType::kInt64, Ints(reader->input(1)->rank(), 1));
        part = rewriter.Clone(*reader, {part, rewriter.Constant(zero)}).output();
      }
      rewriter.ReplaceResults(*reader, {part});
    }
  }
}

// A small result is made as soon as its operands are sliced.
Verdict HasEnoughWork(const Value& y) {
  constexpr int64_t kLeastElements = 4096;
  const Dim count = y.type().ElementCount();
  if (!count.IsNumber() || count.number() >= kLeastElements) return true;
  return Verdict::No(Format("its result has {} elements", count.number()));
}

void Run(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  std::vector<Node*> nodes;
  rewriter.ForEachNode([&](Node& node) { nodes.push_back(&node); });
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    if (node->erased() || !node->output() || !IsFloat(node->output()->dtype())) continue;
    const std::optional<Position> position = OnlyPositionRead(*node);
    const Value& y = *node->output();
    if (!position || position->axis >= y.rank() || y.dim(position->axis).UpperBound() <= 1)
      continue;
    const std::optional<Axes> axes = OperandAxes(*node, position->axis);
    if (axes && context.Require(*node, "enough_work", HasEnoughWork(y)))
      rewriter.Rewrite(*node, [&] { Hoist(*node, *position, *axes, rewriter); });
  }
}

}  // namespace

PassDef SliceHoistPass() {
  return PassDef("slice_hoist_pass",
                 "Computes only the one position, such as a class token, that a Slice or a Gather "
                 "takes from a result.")
      .Example("Slice(Gelu(MatMul(x, w)), [0], [1])", "Gelu(MatMul(Slice(x, [0], [1]), w))")
      .Runs(Numerics::kExact, {"enough_work"}, Run);
}

}  // namespace tenon::movement
