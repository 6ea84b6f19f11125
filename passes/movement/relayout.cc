#include "passes/movement/relayout.h"

#include <algorithm>

#include "ops/interfaces.h"
#include "ops/tensor/slicing.h"
#include "passes/movement/axis_operators.h"

namespace tenon::movement {
namespace {

using Form = std::optional<Relayout>;

// The node as it is, but for these attributes and these lists among its operands.
Relayout Like(const Node& node, Attributes changes = {}, std::map<size_t, Ints> lists = {}) {
  return {.build = [&node, changes, lists](Rewriter& rw, Values operands) {
    for (const auto& [index, list] : lists) {
      operands.resize(std::max(operands.size(), index + 1));
      operands[index] = rw.IntList(list);
    }
    return rw.Clone(node, operands, changes).outputs();
  }};
}

std::optional<Ints> SameAxes(Ints axes, const AxisMap& map) {
  for (int64_t& axis : axes) {
    const std::optional<int64_t> same = map.SameAxis(axis);
    if (!same) return std::nullopt;
    axis = *same;
  }
  return axes;
}

bool KeepsLastAxis(const AxisMap& map) {
  return map.SameAxis(map.old_rank() - 1) == map.new_rank() - 1;
}

Form Elementwise(const Node& node) {
  Relayout form = Like(node);
  if (!node.Is("Clip") && !node.Is("CastLike")) form.operands = node.inputs().size();
  form.broadcasts = form.operands > 1;
  return form;
}

Form ConcatOrSplit(const Node& node, const AxisMap& map) {
  const std::optional<int64_t> old_axis = AxisOf(node);
  const std::optional<int64_t> axis = old_axis ? map.LeadingAxis(*old_axis) : std::nullopt;
  if (!axis) return std::nullopt;
  Relayout form = Like(node, {{"axis", *axis}});
  if (node.Is("Concat")) form.operands = node.inputs().size();
  if (node.Is("Concat") || map.SameAxis(*old_axis)) return form;
  Ints sizes;
  for (const Value* part : node.outputs()) {
    const std::optional<Dims> shape = map.NewShape(*part->type().shape);
    if (!shape || !(*shape)[*axis].IsNumber()) return std::nullopt;
    sizes.push_back((*shape)[*axis].number());
  }
  form.build = [sizes, axis](Rewriter& rw, const Values& operands) {
    return rw.EmitNode("Split", {operands[0], rw.IntList(sizes)}, {{"axis", *axis}}, sizes.size())
        .outputs();
  };
  return form;
}

Form Softmax(const Node& node, const AxisMap& map, const PassContext& context) {
  const std::optional<int64_t> old_axis = AxisOf(node);
  const std::optional<int64_t> axis = old_axis ? map.SameAxis(*old_axis) : std::nullopt;
  if (!axis) return std::nullopt;
  const bool was_last = *old_axis == map.old_rank() - 1, is_last = *axis == map.new_rank() - 1;
  const Attributes changes = {{"axis", is_last ? -1 : *axis}};
  if (!context.target().CanWrite(context.model(), node.op().id, node.input(0)->dtype(), changes)) {
    return std::nullopt;
  }
  // Runtimes bring any other axis to the end, and back.
  Relayout form = Like(node, changes);
  form.hidden_transposes = 2 * (int64_t{was_last} - int64_t{is_last});
  return form;
}

// Runtimes fuse a normalisation only along the last axes, and with the sum before it only in
// rank 3.
bool SuitsNormalization(const Ints& old_axes, const AxisMap& map) {
  const int64_t shift = map.new_rank() - map.old_rank();
  return (map.old_rank() != 3 || shift == 0) &&
         std::all_of(old_axes.begin(), old_axes.end(),
                     [&](int64_t axis) { return map.SameAxis(axis) == axis + shift; });
}

// Whether `node` is a mean that may be a normalisation's, and that `map` would hide from a runtime.
bool HidesNormalization(const Node& node, const AxisMap& map) {
  const std::optional<Ints> axes = node.Is("ReduceMean") ? ReducedAxesOf(node) : std::nullopt;
  return axes && !axes->empty() && node.output()->rank() == map.old_rank() &&
         node.Int("keepdims") != 0 && axes->front() == map.old_rank() - std::ssize(*axes) &&
         !SuitsNormalization(*axes, map);
}

// A reduction makes its result in the new layout by itself, if that has the reduced axes back.
Form KeepingAxes(const Node& node, const AxisMap& map) {
  const std::optional<Ints> axes = ReducedAxesOf(node);
  if (!axes || axes->empty() || node.Int("keepdims") != 0) return std::nullopt;
  Dims kept = *node.input(0)->type().shape;
  for (const int64_t axis : *axes) kept[axis] = 1;
  if (map.NewShape(*node.output()->type().shape) != kept) return std::nullopt;
  Relayout form = Like(node, {{"keepdims", 1}});
  form.operands = 0;
  return form;
}

Form Reduction(const Node& node, const AxisMap& map) {
  const std::optional<Ints> old_axes = ReducedAxesOf(node);
  std::optional<Ints> axes = old_axes ? SameAxes(*old_axes, map) : std::nullopt;
  if (!axes || axes->empty() || HidesNormalization(node, map)) return std::nullopt;
  std::sort(axes->begin(), axes->end());
  Relayout form = Like(node, {}, {{1, *axes}});
  if (node.Int("keepdims") == 0) form.dropped_axes = *old_axes;
  return form;
}

Form Gather(const Node& node, const AxisMap& map) {
  const std::optional<int64_t> old_axis = AxisOf(node);
  const std::optional<int64_t> axis = old_axis ? map.SameAxis(*old_axis) : std::nullopt;
  const int64_t index_rank = node.input(1)->rank();
  if (!axis || index_rank < 0 || index_rank > 1) return std::nullopt;
  Relayout form = Like(node, {{"axis", *axis}});
  if (index_rank == 0) form.dropped_axes = {*old_axis};
  return form;
}

Form Slice(const Node& node, const AxisMap& map) {
  const std::optional<Box> old_box = BoxOf(node);
  if (!old_box || old_box->empty()) return std::nullopt;
  Box box;
  for (const auto& [old_axis, bounds] : *old_box) {
    const std::optional<int64_t> axis = map.SameAxis(old_axis);
    if (!axis) return std::nullopt;
    box[*axis] = bounds;
  }
  return Relayout{.build = [box](Rewriter& rw, const Values& operands) {
    return Values{EmitSlice(rw, operands[0], box)};
  }};
}

Form Pad(const Node& node, const AxisMap& map) {
  const std::optional<Ints> old_pads = PadsOf(node);
  if (!old_pads) return std::nullopt;
  Ints pads(2 * map.new_rank(), 0);
  for (int64_t old_axis = 0; old_axis < map.old_rank(); ++old_axis) {
    const int64_t before = (*old_pads)[old_axis], after = (*old_pads)[map.old_rank() + old_axis];
    if (before == 0 && after == 0) continue;
    const std::optional<int64_t> axis = map.SameAxis(old_axis);
    if (!axis) return std::nullopt;
    pads[*axis] = before;
    pads[map.new_rank() + *axis] = after;
  }
  return Relayout{.build = [&node, pads](Rewriter& rw, const Values& operands) {
    return rw.Clone(node, {operands[0], rw.IntList(pads), node.input(2)}).outputs();
  }};
}

// A product with a weight treats every row alike, however the rows are arranged.
Form ProductWithWeight(const Node& node, const AxisMap& map, const PassContext& context) {
  Value* weight = node.input(1);
  Value* bias = node.input(2);
  if (!weight->constant() || weight->rank() != 2 || !KeepsLastAxis(map) || map.old_rank() < 2 ||
      map.new_rank() < 2) {
    return std::nullopt;
  }
  if (node.Is("MatMul")) return Like(node);
  const bool per_column = !bias || bias->rank() == 0 || bias->rank() == 1 || bias->dim(0) == 1;
  if (node.Int("transA") != 0 || node.Float("alpha") != 1 || (bias && node.Float("beta") != 1) ||
      !per_column || !IsFloat(weight->dtype())) {
    return std::nullopt;
  }
  const auto build = [&node, &context, weight, bias](Rewriter& rw, const Values& operands) {
    Value* right = node.Int("transB") == 0
                       ? weight
                       : Folded(rw, context.evaluator(), rw.Emit("Transpose", {weight}));
    Value* product = rw.Emit("MatMul", {operands[0], right});
    return Values{bias ? rw.Emit("Add", {product, bias}) : product};
  };
  return Relayout{.extra_nodes = bias ? 1 : 0, .build = build};
}

Form RowNormalization(const Node& node, const AxisMap& map) {
  const auto is_row = [](const Value* operand) { return !operand || operand->rank() == 1; };
  if (AxisOf(node) != map.old_rank() - 1 || !SuitsNormalization({map.old_rank() - 1}, map) ||
      node.outputs().size() > 1 || !is_row(node.input(1)) || !is_row(node.input(2))) {
    return std::nullopt;
  }
  return Like(node, {{"axis", -1}});
}

Form FormOf(const Node& node, const AxisMap& map, const PassContext& context) {
  if (Has(node, Trait::kElementwise)) return Elementwise(node);
  const AxisRole role = AxisRoleOf(node);
  const bool reduces = role == AxisRole::kReduces;
  if (node.input(0)->rank() != map.old_rank()) return reduces ? KeepingAxes(node, map) : Form();
  if (node.Is("Concat") || node.Is("Split")) return ConcatOrSplit(node, map);
  if (role == AxisRole::kNormalizesAxis) return Softmax(node, map, context);
  if (reduces) return Reduction(node, map);
  if (node.Is("Gather")) return Gather(node, map);
  if (node.Is("Slice")) return Slice(node, map);
  if (node.Is("Pad")) return Pad(node, map);
  if (node.Is("MatMul") || node.Is("Gemm")) return ProductWithWeight(node, map, context);
  if (role == AxisRole::kNormalizesFromAxis) return RowNormalization(node, map);
  return std::nullopt;
}

}  // namespace

std::optional<Relayout> RelayoutOf(const Node& node, const AxisMap& map,
                                   const PassContext& context) {
  const auto is_typed = [](const Value* value) {
    return value && value->rank() >= 0 && IsComputable(value->dtype());
  };
  if (!node.input(0) || !std::all_of(node.outputs().begin(), node.outputs().end(), is_typed)) {
    return std::nullopt;
  }
  Form form = FormOf(node, map, context);
  if (!form) return std::nullopt;
  for (size_t i = 0; i < form->operands; ++i) {
    if (!is_typed(node.input(i))) return std::nullopt;
    // A runtime finds a quantised operator, or a normalisation, by the nodes right around it.
    const Node* producer = node.input(i)->producer();
    if (producer && (producer->Is("DequantizeLinear") || HidesNormalization(*producer, map))) {
      return std::nullopt;
    }
  }
  const AxisMap of_results = map.Without(form->dropped_axes);
  for (const Value* result : node.outputs()) {
    if (!of_results.NewShape(*result->type().shape)) return std::nullopt;
  }
  return form;
}

}  // namespace tenon::movement
