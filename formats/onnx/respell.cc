#include "formats/onnx/respell.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "ops/index_table.h"
#include "ops/nn/resize.h"
#include "ops/nn/window.h"
#include "ops/tensor/operand_view.h"
#include "ops/tensor/slicing.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon::onnx_format {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

void Need(bool holds) {
  if (!holds) throw Unimplemented("there is no other spelling");
}

Expr Int(Emitter& e, int64_t value) { return e.Scalar(DType::kInt64, static_cast<double>(value)); }

Expr CastTo(const Expr& x, DType dtype) {
  Need(dtype != DType::kUnknown);
  const Tensor* constant = x.value()->constant();
  const bool folds =
      constant && x.dtype() != dtype && IsComputable(x.dtype()) && IsComputable(dtype);
  return folds ? x.emitter().Constant(constant->Cast(dtype)) : x.Cast(dtype);
}

int64_t Number(const Dim& size) {
  Need(size.IsNumber());
  return size.number();
}

// The size of an axis: a scalar, or a list of one if `axis` is.
Expr SizeOf(const Expr& x, const Expr& axis) { return x.Apply("Shape").Apply("Gather", {axis}); }

Exprs SoftmaxFamily(Emitter& /*e*/, const Expr& x, const Node& node) {
  Need(x.value()->rank() > 0 && x.Axis(node.Int("axis")) != x.rank() - 1);
  Ints swap = FirstAxes(x.rank());
  std::swap(swap[x.Axis(node.Int("axis"))], swap.back());
  return {x.Transpose(swap).Apply(node.op().id, {}, {{"axis", -1}}).Transpose(swap)};
}

Exprs CastLike(Emitter& /*e*/, const Expr& x, const Node& node) {
  const DType dtype = node.input(1)->dtype();
  if (IsComputable(dtype) || dtype == DType::kUnknown) return {CastTo(x, dtype)};
  return {x.Apply("Cast", {}, node.attributes().With({{"to", dtype}}))};
}

Exprs Clip(Emitter& e, const Expr& x, const Node& node) {
  Expr y = x;
  const DType dtype = x.dtype();
  for (const size_t operand : {1, 2}) {
    Expr bound = e.Use(node.input(operand));
    if (!bound && IsFloat(dtype)) bound = operand == 1 ? Lowest(dtype) : Highest(dtype);
    if (bound) y = y.Apply(operand == 1 ? "Max" : "Min", {bound});
  }
  return {y};
}

// max(0, x) + min(0, alpha * (exp(x / alpha) - 1)). The standard's function body differs from this
// for a negative alpha, and gives a scalar an axis.
Exprs Celu(Emitter& e, const Expr& x, const Node& node) {
  Need(IsFloat(x.dtype()));
  const Expr alpha = e.Scalar(x.dtype(), node.Float("alpha")), one = e.Scalar(x.dtype(), 1);
  const Expr rest = one - (x / alpha).Apply("Exp"), positive = x.Apply("Relu");
  return {positive - (alpha * rest).Apply("Relu")};
}

Exprs TrainingBatchNormalization(Emitter& e, const Expr& x, const Node& node) {
  Need(node.Int("training_mode") != 0);
  return NormalizeByBatch(e, x, node);
}

// The standard's function body is Log(Exp(x) + 1), which overflows.
Exprs Softplus(Emitter& /*e*/, const Expr& x, const Node& /*node*/) {
  Need(x.dtype() == DType::kBFloat16);
  return {x.Cast(DType::kFloat32).Apply("Softplus").Cast(x.dtype())};
}

// For integers, which have no NaN to pass on.
Exprs Extremum(Emitter& e, const Expr& x, const Node& node) {
  Need(IsInteger(x.dtype()));
  Expr y = x;
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Expr other = e.Use(node.input(i));
    y = Where(node.Is("Max") ? other > y : other < y, other, y);
  }
  return {y};
}

Exprs Dropout(Emitter& /*e*/, const Expr& x, const Node& node) {
  const Tensor training = KnownContents(node.input(2));
  Need(!node.input(2) || (training.size() == 1 && training.IntAt(0) == 0));
  const Tensor kept = Tensor::Full(DType::kBool, {1}, 1);
  return {x, x.Apply("Shape").Apply("ConstantOfShape", {}, {{"value", kept}})};
}

// Wrapping arithmetic on narrow integers gives the low bits of that on wide ones.
Exprs NarrowArithmetic(Emitter& e, const Expr& x, const Node& node) {
  Need(IsInteger(x.dtype()) && BitWidth(x.dtype()) < 32);
  const Expr a = CastTo(x, DType::kInt32), b = CastTo(e.Use(node.input(1)), DType::kInt32);
  return {a.Apply(node.op().id, {b}).Cast(x.dtype())};
}

// The last of several extrema is the first from the other end.
Exprs LastExtremum(Emitter& e, const Expr& x, const Node& node) {
  Need(node.Int("select_last_index") != 0);
  const int64_t axis = node.Int("axis");
  const Expr back = e.IntList({-1});
  const Expr index =
      x.Apply("Slice", {back, e.IntList({-kToTheEnd}), e.IntList({axis}), back})
          .Apply(node.op().id, {}, {{"axis", axis}, {"keepdims", node.Int("keepdims")}});
  return {SizeOf(x, Int(e, axis)) - 1 - index};
}

// Extends `given`, which has `groups` runs of one entry for each of `axes`, to runs of one entry
// for every axis. The other entries are those of `neutral`.
Expr ForEveryAxis(const Expr& given, const Expr& neutral, const Ints& axes, int64_t rank,
                  int64_t groups) {
  Ints picks = FirstAxes(groups * rank);
  int64_t next = groups * rank;
  for (int64_t group = 0; group < groups; ++group) {
    for (const int64_t axis : axes) picks[group * rank + NormalizeAxis(axis, rank)] = next++;
  }
  return Concat({neutral, given}, 0).Apply("Gather", {given.emitter().IntList(picks)});
}

Exprs Pad(Emitter& e, const Expr& x, const Node& node) {
  const Tensor axes = KnownContents(node.input(3));
  Need(axes.defined() && x.value()->rank() > 0);
  const Expr zeros = e.IntList(Ints(2 * x.rank(), 0));
  const Expr pads = ForEveryAxis(e.Use(node.input(1)), zeros, axes.ToInts(), x.rank(), 2);
  return {x.Apply("Pad", {pads, e.Use(node.input(2))}, node.attributes())};
}

// Gathers along each axis that is padded.
Exprs PadByWrapping(Emitter& e, const Expr& x, const Node& node) {
  const std::optional<PadAmounts> amounts = ResolvePad(node);
  Need(node.String("mode") == "wrap" && amounts);
  Expr y = x;
  for (int64_t axis = 0; axis < x.value()->rank(); ++axis) {
    const Dim &before = amounts->before[axis], &after = amounts->after[axis];
    if (before == 0 && after == 0) continue;
    const int64_t first = Number(Max(-before, 0));
    const int64_t kept = Number(y.dim(axis) + Min(before, 0) + Min(after, 0));
    Need(kept > 0);
    const int64_t shift = kept - Number(Max(before, 0)) % kept;
    const auto source = [&](int64_t i) { return first + (i + shift) % kept; };
    y = y.Gather(axis, e.IntList(IndexTable(Number(node.output()->dim(axis)), source)));
  }
  return {y};
}

// Gathers along each axis that is cut.
Exprs SliceWithSteps(Emitter& e, const Expr& x, const Node& node) {
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(node);
  Need(slices.has_value());
  Expr y = x;
  for (int64_t axis = 0; axis < x.value()->rank(); ++axis) {
    const AxisSlice& slice = (*slices)[axis];
    if (slice.whole) continue;
    const int64_t start = Number(slice.start), step = Number(slice.step);
    const auto source = [&](int64_t i) { return start + i * step; };
    y = y.Gather(axis, e.IntList(IndexTable(Number(slice.length), source)));
  }
  return {y};
}

// The mode "CRD" differs from the old one in the order of the channels alone.
Exprs DepthToSpace(Emitter& e, const Expr& x, const Node& node) {
  Need(node.String("mode") == "CRD");
  const int64_t channels = Number(x.dim(1)), depth = Number(node.output()->dim(1));
  const Ints order =
      IndexTable(channels, [&](int64_t c) { return c % depth * (channels / depth) + c / depth; });
  const Expr reordered = x.Gather(1, e.IntList(order));
  return {reordered.Apply("DepthToSpace", {}, {{"blocksize", node.Int("blocksize")}})};
}

// More padding at the end gives the windows that `ceil_mode` adds.
Exprs PoolRoundingUp(Emitter& e, const Expr& x, const Node& node) {
  Need(node.Int("ceil_mode") != 0 && node.IntOr("count_include_pad", 0) == 0 &&
       x.value()->rank() >= 0);
  const Window window = PoolWindow(node, x.dims());
  const size_t rank = window.kernel.size();
  Ints pads(2 * rank);
  for (size_t i = 0; i < rank; ++i) {
    const Dim reach = (window.output[i] - 1) * window.strides[i] +
                      (window.kernel[i] - 1) * window.dilations[i] + 1;
    pads[i] = Number(window.pads_begin[i]);
    pads[rank + i] = Number(Max(reach - pads[i] - x.dims()[2 + i], 0));
    Need(pads[rank + i] < window.kernel[i]);
  }
  Attributes attributes = node.attributes().With({{"pads", pads}});
  for (const char* name : {"auto_pad", "ceil_mode"}) attributes.Erase(name);
  return e.Emit(node.op().id, {x}, attributes, node.outputs().size());
}

// Floats are equal unless one is less, greater or NaN.
Exprs Equal(Emitter& e, const Expr& x, const Node& node) {
  Need(IsFloat(x.dtype()));
  const Expr y = e.Use(node.input(1));
  Expr differ = Apply("Or", {(x < y), (x > y)});
  for (const Expr& operand : {x, y}) differ = differ | operand.Apply("IsNaN");
  return {differ.Apply("Not")};
}

Exprs SmallestK(Emitter& e, const Expr& x, const Node& node) {
  Need(node.Int("largest") == 0 && IsFloat(x.dtype()));
  const Exprs top =
      e.Emit("TopK", {x.Apply("Neg"), e.Use(node.input(1))}, {{"axis", node.Int("axis")}}, 2);
  return {top[0].Apply("Neg"), top[1]};
}

Exprs Pow(Emitter& e, const Expr& x, const Node& node) {
  Need(IsFloat(x.dtype()) && node.input(1)->dtype() != x.dtype());
  return {x.Apply("Pow", {CastTo(e.Use(node.input(1)), x.dtype())})};
}

Exprs Shape(Emitter& e, const Expr& x, const Node& node) {
  Need(!node.attributes().empty());
  const int64_t start = node.IntOr("start", 0), end = node.IntOr("end", kToTheEnd);
  return {x.Apply("Shape").Apply("Slice", {e.IntList({start}), e.IntList({end})})};
}

Exprs ReduceOverNoAxis(Emitter& /*e*/, const Expr& x, const Node& node) {
  const Value* axes = node.input(1);
  Need(node.Int("noop_with_empty_axes") != 0 && (!axes || axes->type().ElementCount() == 0));
  return {x};
}

Exprs Split(Emitter& e, const Expr& x, const Node& node) {
  Need(node.attributes().Find("num_outputs"));
  const auto count = static_cast<int64_t>(node.outputs().size());
  const Expr axis = e.IntList({node.Int("axis")}), size = SizeOf(x, axis);
  const Expr rounded_up = size + e.IntList({count - 1}), part = rounded_up / e.IntList({count});
  Exprs parts;
  Expr start = e.IntList({0});
  for (int64_t i = 0; i < count; ++i) {
    const Expr end = start + part;
    parts.push_back(x.Apply("Slice", {std::exchange(start, end), end, axis}));
  }
  return parts;
}

// A shape with a real 0 in it makes an empty tensor, which needs nothing of the input.
Exprs Reshape(Emitter& e, const Expr& x, const Node& node) {
  Need(node.Int("allowzero") != 0 && IsComputable(x.dtype()));
  const Expr shape = e.Use(node.input(1));
  const Attributes zero = {{"value", Tensor::Zeros(x.dtype(), {1})}};
  if (KnownContents(shape.value()).defined()) return {shape.Apply("ConstantOfShape", {}, zero)};
  std::unique_ptr<Graph> empty = e.NewBody("then_branch"), full = e.NewBody("else_branch");
  e.Within(*empty, [&] { SetOutputs(*empty, {shape.Apply("ConstantOfShape", {}, zero)}); });
  e.Within(*full, [&] { SetOutputs(*full, {x.Apply("Reshape", {shape})}); });
  const Expr is_empty = shape.Reduce("ReduceProd", {}).Apply("Equal", {Int(e, 0)});
  return e.If(is_empty, std::move(empty), std::move(full));
}

// Lists every axis. Those that `axes` leaves out keep their scale, size and whole extent.
Exprs ResizeEveryAxis(Emitter& e, const Expr& x, const Node& node) {
  const Ints axes = node.IntsOr("axes", {});
  const int64_t rank = x.value()->rank();
  Need(!axes.empty() && rank > 0 && node.String("keep_aspect_ratio_policy") == "stretch");
  Expr roi = e.Use(node.input(1)), scales = e.Use(node.input(2)), sizes = e.Use(node.input(3));
  const std::vector<double> ones(rank, 1);
  std::vector<double> whole(rank, 0);
  whole.resize(2 * rank, 1);
  if (roi) roi = ForEveryAxis(roi, e.RealList(roi.dtype(), whole), axes, rank, 2);
  if (scales) scales = ForEveryAxis(scales, e.RealList(DType::kFloat32, ones), axes, rank, 1);
  if (sizes) sizes = ForEveryAxis(sizes, x.Apply("Shape"), axes, rank, 1);
  Attributes attributes = node.attributes();
  attributes.Erase("axes");
  return {x.Apply("Resize", {roi, scales, sizes}, attributes)};
}

// What a Resize does along each axis. One whose size is not a number must be left as it is.
std::vector<ResizeAxis> FixedResizeAxes(const Node& node) {
  const Type& x = node.input(0)->type();
  Need(x.HasRank());
  const auto setting = [&](size_t operand) {
    Tensor contents = KnownContents(node.input(operand));
    Need(contents.defined() || !node.input(operand));
    return contents;
  };
  Ints shape;
  for (const Dim& size : *x.shape) shape.push_back(size.IsNumber() ? size.number() : 1);
  const bool crops = node.String("coordinate_transformation_mode") == "tf_crop_and_resize";
  const Tensor roi = crops ? setting(1) : Tensor();
  const Tensor scales = setting(2);

  Ints listed = node.IntsOr("axes", {});
  if (listed.empty()) listed = FirstAxes(x.rank());
  const Dims given = node.input(3) ? OperandView(node).List(3, "sizes").value_or(Dims()) : Dims();
  Need(given.size() == listed.size() || scales.size() == std::ssize(listed));
  Ints sizes;
  for (size_t i = 0; i < listed.size(); ++i) {
    const Dim input = x.dim(listed[i]);
    if (given.empty()) {
      Need(input.IsNumber() || scales.DoubleAt(static_cast<int64_t>(i)) == 1);
    } else if (input.IsNumber()) {
      sizes.push_back(Number(given[i]));
    } else {
      Need(given[i] == input && node.String("keep_aspect_ratio_policy") == "stretch");
      sizes.push_back(1);
    }
  }
  const Tensor size_list = Tensor::OfInts(sizes);
  std::vector<ResizeAxis> axes =
      ResizeAxes(node, shape, roi.defined() ? &roi : nullptr, &scales, &size_list);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    Need(x.dim(axis).IsNumber() || axes[axis].IsIdentity());
  return axes;
}

// Along each axis, a weighted sum with a Gather for each tap. This has every mode.
Exprs ResizeByGathering(Emitter& e, const Expr& x, const Node& node) {
  constexpr int64_t kLongestAxis = 1 << 16;
  constexpr int64_t kMostTaps = 64;
  const std::vector<ResizeAxis> axes = FixedResizeAxes(node);
  Expr y = x;
  const DType dtype = x.dtype();
  Need(IsComputable(dtype));
  Exprs outside;
  for (int64_t axis = std::ssize(axes) - 1; axis >= 0; --axis) {
    if (axes[axis].IsIdentity()) continue;
    const int64_t length = axes[axis].output;
    Need(std::max(length, axes[axis].input) <= kLongestAxis);
    const ResizeTaps taps = ResizeTapsAlong(node, axes[axis]);
    Need(taps.width == 1 || (IsFloat(dtype) && taps.width <= kMostTaps));
    Ints column(axes.size() - axis, 1);
    column[0] = length;

    const Expr unresized = std::exchange(y, Expr());
    for (int64_t tap = 0; tap < taps.width; ++tap) {
      Ints sources;
      std::vector<double> weights;
      for (int64_t i = 0; i < length; ++i) {
        sources.push_back(taps.sources[i * taps.width + tap]);
        weights.push_back(taps.weights[i * taps.width + tap]);
      }
      Expr term = unresized.Gather(axis, e.IntList(sources));
      if (taps.width > 1) term = term * e.Constant(Tensor::FromDoubles(dtype, column, weights));
      y = y ? y + term : term;
    }
    if (taps.outside.empty()) continue;
    Ints flags(length);
    for (const int64_t position : taps.outside) flags[position] = 1;
    outside.push_back(e.Constant(Tensor::FromInts(DType::kBool, column, flags)));
  }
  for (const Expr& flags : outside) {
    y = flags.Apply("Where", {e.Scalar(dtype, node.Float("extrapolation_value")), y});
  }
  return {y};
}

// (x - zero_point) * scale in floats, for blocks and for constants of a narrow type. Those are
// stored in the smallest type that has all their values.
Exprs DequantizeLinear(Emitter& e, const Expr& x, const Node& node) {
  const int64_t block_size = node.Int("block_size");
  Need(block_size != 0 || (IsNarrow(x.dtype()) && x.value()->constant()));
  const auto real = [&](size_t operand) {
    Expr value = e.Use(node.input(operand));
    if (const DType dtype = value.dtype(); IsNarrow(dtype) && value.value()->constant()) {
      const DType wider = dtype == DType::kFloat8E8M0 ? DType::kFloat32
                          : IsNarrowFloat(dtype)      ? DType::kFloat16
                                                      : DType::kInt8;
      value = e.Constant(value.Known().Cast(wider));
    }
    value = value.Cast(DType::kFloat32);
    if (operand == 0) return value;
    if (value.value()->type().ElementCount() == 1) return value.AsScalar();
    const int64_t axis = x.Axis(node.Int("axis"));
    if (block_size == 0) return value.PadRank(x.rank() - axis);
    const auto block = [&](int64_t position) { return position / block_size; };
    return value.Gather(axis, e.IntList(IndexTable(x.FixedSize(axis), block)));
  };
  Expr y = real(0);
  if (node.input(2)) y = y - real(2);
  return {CastTo(y * real(1), node.output()->dtype())};
}

// Keeps the elements whose column, less their row, is at least k (upper) or at most k (lower).
Exprs Trilu(Emitter& e, const Expr& x, const Node& node) {
  Need(IsComputable(x.dtype()) && x.value()->rank() >= 2);
  const auto indices = [&](int64_t axis) {
    return Int(e, 0).Apply("Range", {SizeOf(x, Int(e, x.Axis(axis))), 1});
  };
  const Expr rows = indices(-2).Unsqueeze({1}), offsets = indices(-1) - rows;
  const Expr k = node.input(1) ? e.Use(node.input(1)) : Int(e, 0);
  const Expr cleared = node.Int("upper") != 0 ? offsets < k : offsets > k;
  return {x.dtype() == DType::kBool ? cleared.Apply("Not") & x : Where(cleared, 0, x)};
}

}  // namespace

std::vector<OpDef::Decomposition> Respellings(std::string_view op) {
  static const std::vector<std::pair<Formula, std::vector<std::string_view>>> kSpellings = {
      {CastLike, {"CastLike"}},
      {Celu, {"Celu"}},
      {Clip, {"Clip"}},
      {DepthToSpace, {"DepthToSpace"}},
      {DequantizeLinear, {"DequantizeLinear"}},
      {Dropout, {"Dropout"}},
      {Equal, {"Equal"}},
      {Extremum, {"Max", "Min"}},
      {LastExtremum, {"ArgMax", "ArgMin"}},
      {NarrowArithmetic, {"Add", "Div", "Mul", "Sub"}},
      {Pad, {"Pad"}},
      {PadByWrapping, {"Pad"}},
      {PoolRoundingUp, {"AveragePool", "MaxPool"}},
      {Pow, {"Pow"}},
      {ReduceOverNoAxis, {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}},
      {Reshape, {"Reshape"}},
      {ResizeEveryAxis, {"Resize"}},
      {ResizeByGathering, {"Resize"}},
      {Shape, {"Shape"}},
      {SliceWithSteps, {"Slice"}},
      {SmallestK, {"TopK"}},
      {SoftmaxFamily, {"Hardmax", "LogSoftmax", "Softmax"}},
      {Softplus, {"Softplus"}},
      {Split, {"Split"}},
      {TrainingBatchNormalization, {"BatchNormalization"}},
      {Trilu, {"Trilu"}},
  };
  std::vector<OpDef::Decomposition> ways;
  for (const auto& [formula, ops] : kSpellings) {
    if (std::ranges::find(ops, op) != ops.end()) ways.push_back(DecompositionInto(formula));
  }
  return ways;
}

}  // namespace tenon::onnx_format
