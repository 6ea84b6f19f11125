#include "ops/tensor/slicing.h"

#include <algorithm>
#include <limits>

#include "support/make_error.h"

namespace tenon {
namespace {

// Beyond the end of any axis, yet small enough to negate.
constexpr int64_t kFar = int64_t{1} << 62;
// The standard names INT_MAX and INT_MIN as "to the end", and exporters write both widths.
constexpr int64_t kFar32 = std::numeric_limits<int32_t>::max();

bool IsPastEnd(const Dim& bound) { return bound == kFar32 || bound.LowerBound() >= kFar; }
bool IsBeforeStart(const Dim& bound) { return bound == -kFar32 - 1 || bound.UpperBound() <= -kFar; }

// The standard clamps such an end to the last element, so that a backward slice is empty. ONNX
// Runtime takes it for "as far as it goes" in either direction.
bool IsOpenEnd(const Dim& end) {
  return end == kFar32 || end == std::numeric_limits<int64_t>::max();
}

// A bound counted from the start of the axis, but not yet clamped to it.
Dim FromStart(const Dim& bound, const Dim& size) {
  if (IsPastEnd(bound)) return size;
  if (IsBeforeStart(bound)) return -1;
  if (bound.LowerBound() >= 0 || bound == size) return bound;
  if (bound.UpperBound() < 0) return bound + size;
  const Dim is_negative = Min(Max(-bound, 0), 1);
  return bound + size * is_negative;
}

// A size is never negative, though its expression (`n - 2`) may not show that.
Dim AtLeastZero(const Dim& value, const Dim& size) { return value == size ? size : Max(value, 0); }

// In both directions, a clamp that matters only when the slice is empty is left to the clamp on the
// length. That keeps symbolic lengths short.
AxisSlice Forward(const Dim& start, const Dim& end, int64_t step, const Dim& size) {
  const Dim first = FromStart(start, size);
  const Dim last = Min(FromStart(end, size), size);
  const Dim span = first.LowerBound() >= 0 ? last - first : Min(last - first, last);
  return {Max(first, 0), step, CeilDiv(AtLeastZero(span, size), step)};
}

AxisSlice Backward(const Dim& start, const Dim& end, int64_t step, const Dim& size) {
  const Dim first = Min(AtLeastZero(FromStart(start, size), size), size - 1);
  const Dim last = IsOpenEnd(end) ? Dim(-1) : Max(FromStart(end, size), -1);
  return {first, step, CeilDiv(AtLeastZero(first - last, size), -step)};
}

AxisSlice SliceAxis(const Dim& start, const Dim& end, const Dim& step, const Dim& size) {
  if (step == 0) throw InvalidArgument("a step must not be 0");
  if (!step.IsNumber()) return {Dim(), step, Dim(), false};
  if (start == 0 && step == 1 && IsPastEnd(end)) return {.length = size};
  const int64_t stride = std::clamp(step.number(), -kFar, kFar);
  AxisSlice slice = (stride > 0 ? Forward : Backward)(start, end, stride, size);
  if (slice.length == 0) slice.start = 0;
  if (slice.length == 0 || slice.length == 1) slice.step = 1;
  slice.whole = slice.step == 1 && slice.length == size;
  return slice;
}

Dims GivenSizes(const OperandView& split, const Dim& size, size_t count) {
  Dims sizes = split.ListOfLength(1, count, "split");
  Dim total = 0;
  for (const Dim& part : sizes) {
    if (part.UpperBound() < 0) throw InvalidArgument("split has the size {}", ToString(part));
    total = total + part;
  }
  const bool overflows = !total.IsKnown() && ToNumbers(sizes);
  if (overflows || ProvablyDifferent(total, size)) {
    throw InvalidArgument("split {} does not add up to {}", ToString(sizes), ToString(size));
  }
  return sizes;
}

}  // namespace

std::optional<std::vector<AxisSlice>> ResolveSlice(const OperandView& slice) {
  const std::optional<Dims> shape = slice.Shape(0);
  const std::optional<Dims> listed = slice.List(1, "starts");
  if (!shape) return std::nullopt;
  const auto rank = static_cast<int64_t>(shape->size());
  std::optional<Ints> axes;
  if (slice.Has(3)) {
    axes = slice.Axes(3, rank);
  } else if (listed) {
    axes = DistinctAxes(FirstAxes(static_cast<int64_t>(listed->size())), rank);
  }
  if (!axes) return std::nullopt;

  const size_t count = axes->size();
  const Dims starts = slice.ListOfLength(1, count, "starts");
  const Dims ends = slice.ListOfLength(2, count, "ends");
  const Dims steps = slice.Has(4) ? slice.ListOfLength(4, count, "steps") : Dims(count, 1);
  std::vector<AxisSlice> slices;
  for (const Dim& size : *shape) slices.push_back({.length = size});
  for (size_t i = 0; i < count; ++i) {
    const int64_t axis = (*axes)[i];
    slices[axis] = SliceAxis(starts[i], ends[i], steps[i], (*shape)[axis]);
  }
  return slices;
}

bool SliceDispute(const Node& slice, Type& result) {
  if (!slice.input(4)) return false;
  const OperandView view(slice);
  const Dims ends = view.List(2, "ends").value_or(Dims());
  const Dims steps = view.List(4, "steps").value_or(Dims());
  const int64_t rank = result.rank();
  std::optional<Ints> axes;
  if (rank >= 0) axes = view.Has(3) ? view.Axes(3, rank) : FirstAxes(rank);
  bool disputed = false;
  for (size_t i = 0; i < std::min(ends.size(), steps.size()); ++i) {
    if (!IsOpenEnd(ends[i]) || steps[i].UpperBound() >= 0) continue;
    disputed = true;
    result.elements.reset();
    if (axes && i < axes->size()) (*result.shape)[(*axes)[i]] = Dim();
  }
  return disputed;
}

Dims SplitSizes(const OperandView& split) {
  const Node& node = split.node();
  const auto count = static_cast<int64_t>(node.outputs().size());
  const std::optional<Dims> shape = split.Shape(0);
  const Dim size =
      shape ? (*shape)[NormalizeAxis(node.Int("axis"), static_cast<int64_t>(shape->size()))]
            : Dim();
  const bool may_be_uneven = node.FindAttr("num_outputs") != nullptr;
  // As in ONNX Runtime, an empty list counts as none.
  if (split.Has(1) && split.List(1, "split") != Dims()) {
    if (may_be_uneven) throw InvalidArgument("split and num_outputs must not both be given");
    return GivenSizes(split, size, count);
  }
  if (node.IntOr("num_outputs", count) != count) {
    throw InvalidArgument("num_outputs is {}, but there are {} results", node.Int("num_outputs"),
                          count);
  }
  Dims sizes(count, may_be_uneven ? CeilDiv(size, count) : FloorDiv(size, count));
  if (may_be_uneven) sizes.back() = size - sizes.front() * (count - 1);
  if (may_be_uneven ? sizes.back().UpperBound() < 0 : ProvablyDifferent(Mod(size, count), 0)) {
    throw InvalidArgument("cannot split a size of {} into {} parts", ToString(size), count);
  }
  return sizes;
}

std::optional<PadAmounts> ResolvePad(const OperandView& pad) {
  const std::optional<Dims> shape = pad.Shape(0);
  if (!shape) return std::nullopt;
  const auto rank = static_cast<int64_t>(shape->size());
  const std::optional<Dims> listed = pad.Has(3) ? pad.List(3, "axes") : ToDims(FirstAxes(rank));
  const std::optional<Ints> axes = listed ? ToNumbers(*listed) : std::nullopt;
  if (!axes) return std::nullopt;
  const Dims pads = pad.ListOfLength(1, 2 * axes->size(), "pads");
  PadAmounts amounts{Dims(rank, 0), Dims(rank, 0)};
  // Of an axis that is listed twice, the last pads count, as in ONNX Runtime.
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = NormalizeAxis((*axes)[i], rank);
    amounts.before[axis] = pads[i];
    amounts.after[axis] = pads[axes->size() + i];
  }
  return amounts;
}

}  // namespace tenon
