#include "passes/movement/axis_operators.h"

#include "ops/math/reduce_ops.h"
#include "ops/tensor/slicing.h"
#include "rewrite/conditions.h"

namespace tenon::movement {

std::optional<Ints> ReducedAxesOf(const Node& reduce) {
  const int64_t rank = reduce.input(0)->rank();
  const std::optional<Ints> listed = reduce.input(1) ? KnownNumbers(reduce.input(1)) : Ints();
  // A node that its type rule refuses has a result of unknown rank.
  if (rank < 0 || !listed || reduce.output()->rank() < 0) return std::nullopt;
  const std::vector<bool> reduced = math::ReducedAxes(reduce, *listed, rank);
  Ints axes = FirstAxes(rank);
  std::erase_if(axes, [&](int64_t axis) { return !reduced[axis]; });
  return axes;
}

std::optional<int64_t> AxisOf(const Node& node) {
  const int64_t rank = node.input(0)->rank();
  const int64_t axis = node.Int("axis");
  if (rank < 0 || axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

std::optional<Ints> KnownNumbers(const Value* value) {
  const std::optional<Dims> elements = KnownElements(value);
  return elements ? ToNumbers(*elements) : std::nullopt;
}

std::optional<Ints> PadsOf(const Node& pad) {
  std::optional<PadAmounts> amounts = pad.output()->rank() < 0 ? std::nullopt : ResolvePad(pad);
  if (!amounts) return std::nullopt;
  amounts->before.insert(amounts->before.end(), amounts->after.begin(), amounts->after.end());
  return ToNumbers(amounts->before);
}

std::optional<Box> BoxOf(const Node& slice) {
  const std::optional<Ints> starts = KnownNumbers(slice.input(1));
  const std::optional<Ints> ends = KnownNumbers(slice.input(2));
  if (!starts || !ends || slice.output()->rank() < 0) return std::nullopt;
  const std::optional<Ints> axes =
      slice.input(3) ? KnownNumbers(slice.input(3)) : FirstAxes(std::ssize(*starts));
  const std::optional<Ints> steps =
      slice.input(4) ? KnownNumbers(slice.input(4)) : Ints(starts->size(), 1);
  if (!axes || !steps) return std::nullopt;
  const std::optional<std::vector<AxisSlice>> resolved = ResolveSlice(slice);
  if (!resolved) return std::nullopt;
  Box box;
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = NormalizeAxis((*axes)[i], slice.input(0)->rank());
    const auto& [start, step, length, whole] = (*resolved)[axis];
    if (whole) continue;
    const Dim end = length == 0 ? start : start + (length - 1) * step + 1;
    if (slice.input(0)->dim(axis).IsNumber() && end.IsNumber() && step.LowerBound() > 0) {
      box[axis] = {start.number(), end.number(), step.number()};
    } else {
      const bool to_the_end = (*steps)[i] > 0 && (*ends)[i] == std::numeric_limits<int32_t>::max();
      box[axis] = {(*starts)[i], to_the_end ? kToTheEnd : (*ends)[i], (*steps)[i]};
    }
  }
  return box;
}

Value* EmitSlice(Rewriter& rewriter, Value* x, const Box& box) {
  if (box.empty()) return x;
  Ints starts, ends, axes, steps;
  for (const auto& [axis, bounds] : box) {
    starts.push_back(bounds.start);
    ends.push_back(bounds.end);
    axes.push_back(axis);
    steps.push_back(bounds.step);
  }
  const bool strides = steps != Ints(steps.size(), 1);
  return rewriter.Emit("Slice",
                       {x, rewriter.IntList(starts), rewriter.IntList(ends), rewriter.IntList(axes),
                        strides ? rewriter.IntList(steps) : nullptr});
}

std::optional<Span> SpanOf(const Node& node) {
  Value* source = node.input(0);
  if (node.Is("Slice")) {
    const std::optional<Box> box = BoxOf(node);
    if (!box || box->size() != 1) return std::nullopt;
    const auto& [axis, bounds] = *box->begin();
    if (bounds.step != 1 || !source->dim(axis).IsNumber()) return std::nullopt;
    return Span{source, axis, bounds.start, bounds.end};
  }
  if (!node.Is("Gather") || node.input(1)->rank() > 1) return std::nullopt;
  const std::optional<int64_t> axis = AxisOf(node);
  const std::optional<Ints> indices = KnownNumbers(node.input(1));
  if (!axis || !indices || indices->size() != 1 || !source->dim(*axis).IsNumber()) {
    return std::nullopt;
  }
  const int64_t size = source->dim(*axis).number();
  const int64_t index = (*indices)[0] + ((*indices)[0] < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  return Span{source, *axis, index, index + 1, node.input(1)->rank() == 0};
}

Value* EmitSpan(Rewriter& rewriter, const Span& span) {
  const auto& [source, axis, start, end, drops_axis] = span;
  const bool whole = source->dim(axis) == end - start;
  if (!drops_axis) return whole ? source : EmitSlice(rewriter, source, {{axis, {start, end}}});
  if (whole) return rewriter.Emit("Squeeze", {source, rewriter.IntList({axis})});
  Value* index = rewriter.Constant(Tensor::FromInts(DType::kInt64, {}, {start}));
  return rewriter.Emit("Gather", {source, index}, {{"axis", axis}});
}

}  // namespace tenon::movement
