#include "formats/onnx/respell.h"

#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "formats/onnx/downgrade.h"
#include "formats/onnx/held_over.h"
#include "ops/index_table.h"
#include "ops/nn/resize.h"
#include "ops/nn/window.h"
#include "ops/op_registry.h"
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

Value* Int(GraphBuilder& b, int64_t value) {
  return b.Constant(Tensor::FromInts(DType::kInt64, {}, {value}));
}

Value* CastTo(GraphBuilder& b, Value* x, DType dtype) {
  Need(dtype != DType::kUnknown);
  if (x->dtype() == dtype) return x;
  if (x->constant() && IsComputable(x->dtype()) && IsComputable(dtype)) {
    return b.Constant(x->constant()->Cast(dtype));
  }
  return b.Emit("Cast", {x}, {{"to", dtype}});
}

int64_t Number(const Dim& size) {
  Need(size.IsNumber());
  return size.number();
}

Value* Take(GraphBuilder& b, Value* x, int64_t axis, const Ints& positions) {
  return b.Emit("Gather", {x, b.IntList(positions)}, {{"axis", axis}});
}

// The size of an axis: a scalar, or a list of one if `axis` is.
Value* SizeOf(GraphBuilder& b, Value* x, Value* axis) {
  return b.Emit("Gather", {b.Emit("Shape", {x}), axis});
}

Values SoftmaxFamily(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  Need(x->rank() > 0 && NormalizeAxis(node.Int("axis"), x->rank()) != x->rank() - 1);
  Ints swap(x->rank());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[NormalizeAxis(node.Int("axis"), x->rank())], swap.back());
  Value* y = b.Emit(node.op().id, {b.Emit("Transpose", {x}, {{"perm", swap}})}, {{"axis", -1}});
  return {b.Emit("Transpose", {y}, {{"perm", swap}})};
}

Values CastLike(GraphBuilder& b, const Node& node) {
  const DType dtype = node.input(1)->dtype();
  if (IsComputable(dtype) || dtype == DType::kUnknown) return {CastTo(b, node.input(0), dtype)};
  return {b.Emit("Cast", {node.input(0)}, node.attributes().With({{"to", dtype}}))};
}

Values Clip(GraphBuilder& b, const Node& node) {
  Value* y = node.input(0);
  const DType dtype = y->dtype();
  for (const size_t operand : {1, 2}) {
    Value* bound = node.input(operand);
    if (!bound && IsFloat(dtype))
      bound = b.Scalar(dtype, operand == 1 ? Lowest(dtype) : Highest(dtype));
    if (bound) y = b.Emit(operand == 1 ? "Max" : "Min", {y, bound});
  }
  return {y};
}

// max(0, x) + min(0, alpha * (exp(x / alpha) - 1)). The standard's function body differs from this
// for a negative alpha, and gives a scalar an axis.
Values Celu(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  Need(IsFloat(x->dtype()));
  Value* alpha = b.Scalar(x->dtype(), node.Float("alpha"));
  Value* rest =
      b.Emit("Sub", {b.Scalar(x->dtype(), 1), b.Emit("Exp", {b.Emit("Div", {x, alpha})})});
  return {b.Emit("Sub", {b.Emit("Relu", {x}), b.Emit("Relu", {b.Emit("Mul", {alpha, rest})})})};
}

Values TrainingBatchNormalization(GraphBuilder& b, const Node& node) {
  Need(node.Int("training_mode") != 0);
  return NormalizeByBatch(b, node);
}

// For integers, which have no NaN to pass on.
Values Extremum(GraphBuilder& b, const Node& node) {
  Value* y = node.input(0);
  Need(IsInteger(y->dtype()));
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    Value* better = b.Emit(node.Is("Max") ? "Greater" : "Less", {node.input(i), y});
    y = b.Emit("Where", {better, node.input(i), y});
  }
  return {y};
}

Values Dropout(GraphBuilder& b, const Node& node) {
  const Tensor training = KnownContents(node.input(2));
  Need(!node.input(2) || (training.size() == 1 && training.IntAt(0) == 0));
  Value* x = node.input(0);
  return {x, b.Emit("ConstantOfShape", {b.Emit("Shape", {x})},
                    {{"value", Tensor::Full(DType::kBool, {1}, 1)}})};
}

// Wrapping arithmetic on narrow integers gives the low bits of that on wide ones.
Values NarrowArithmetic(GraphBuilder& b, const Node& node) {
  const DType dtype = node.input(0)->dtype();
  Need(IsInteger(dtype) && BitWidth(dtype) < 32);
  Value* wide = b.Emit(node.op().id, {CastTo(b, node.input(0), DType::kInt32),
                                      CastTo(b, node.input(1), DType::kInt32)});
  return {CastTo(b, wide, dtype)};
}

// The last of several extrema is the first from the other end.
Values LastExtremum(GraphBuilder& b, const Node& node) {
  Need(node.Int("select_last_index") != 0);
  Value* x = node.input(0);
  const int64_t axis = node.Int("axis");
  Value* back = b.IntList({-1});
  Value* reversed = b.Emit("Slice", {x, back, b.IntList({-kToTheEnd}), b.IntList({axis}), back});
  Value* index =
      b.Emit(node.op().id, {reversed}, {{"axis", axis}, {"keepdims", node.Int("keepdims")}});
  return {b.Emit("Sub", {b.Emit("Sub", {SizeOf(b, x, Int(b, axis)), Int(b, 1)}), index})};
}

// Extends `given`, which has `groups` runs of one entry for each of `axes`, to runs of one entry
// for every axis. The other entries are those of `neutral`.
Value* ForEveryAxis(GraphBuilder& b, Value* given, Value* neutral, const Ints& axes, int64_t rank,
                    int64_t groups) {
  Ints picks(groups * rank);
  std::iota(picks.begin(), picks.end(), 0);
  int64_t next = groups * rank;
  for (int64_t group = 0; group < groups; ++group) {
    for (const int64_t axis : axes) picks[group * rank + NormalizeAxis(axis, rank)] = next++;
  }
  return b.Emit("Gather", {b.Emit("Concat", {neutral, given}, {{"axis", 0}}), b.IntList(picks)});
}

Values Pad(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const Tensor axes = KnownContents(node.input(3));
  Need(axes.defined() && x->rank() > 0);
  Value* pads = ForEveryAxis(b, node.input(1), b.IntList(Ints(2 * x->rank(), 0)), axes.ToInts(),
                             x->rank(), 2);
  return {b.Emit("Pad", {x, pads, node.input(2)}, node.attributes())};
}

// Gathers along each axis that is padded.
Values PadByWrapping(GraphBuilder& b, const Node& node) {
  const std::optional<PadAmounts> amounts = ResolvePad(node);
  Need(node.String("mode") == "wrap" && amounts);
  Value* y = node.input(0);
  for (int64_t axis = 0; axis < y->rank(); ++axis) {
    const Dim &before = amounts->before[axis], &after = amounts->after[axis];
    if (before == 0 && after == 0) continue;
    const int64_t first = Number(Max(-before, 0));
    const int64_t kept = Number(y->dim(axis) + Min(before, 0) + Min(after, 0));
    Need(kept > 0);
    const int64_t shift = kept - Number(Max(before, 0)) % kept;
    y = Take(b, y, axis, IndexTable(Number(node.output()->dim(axis)), [&](int64_t i) {
               return first + (i + shift) % kept;
             }));
  }
  return {y};
}

// Gathers along each axis that is cut.
Values SliceWithSteps(GraphBuilder& b, const Node& node) {
  const std::optional<std::vector<AxisSlice>> slices = ResolveSlice(node);
  Need(slices.has_value());
  Value* y = node.input(0);
  for (int64_t axis = 0; axis < y->rank(); ++axis) {
    const AxisSlice& slice = (*slices)[axis];
    if (slice.whole) continue;
    const int64_t start = Number(slice.start), step = Number(slice.step);
    y = Take(b, y, axis,
             IndexTable(Number(slice.length), [&](int64_t i) { return start + i * step; }));
  }
  return {y};
}

// The mode "CRD" differs from the old one in the order of the channels alone.
Values DepthToSpace(GraphBuilder& b, const Node& node) {
  Need(node.String("mode") == "CRD");
  const int64_t channels = Number(node.input(0)->dim(1));
  const int64_t depth = Number(node.output()->dim(1));
  const Ints order =
      IndexTable(channels, [&](int64_t c) { return c % depth * (channels / depth) + c / depth; });
  return {b.Emit("DepthToSpace", {Take(b, node.input(0), 1, order)},
                 {{"blocksize", node.Int("blocksize")}})};
}

// More padding at the end gives the windows that `ceil_mode` adds.
Values PoolRoundingUp(GraphBuilder& b, const Node& node) {
  const Type& x = node.input(0)->type();
  Need(node.Int("ceil_mode") != 0 && node.IntOr("count_include_pad", 0) == 0 && x.HasRank());
  const Window window = PoolWindow(node, *x.shape);
  const size_t rank = window.kernel.size();
  Ints pads(2 * rank);
  for (size_t i = 0; i < rank; ++i) {
    const Dim reach = (window.output[i] - 1) * window.strides[i] +
                      (window.kernel[i] - 1) * window.dilations[i] + 1;
    pads[i] = Number(window.pads_begin[i]);
    pads[rank + i] = Number(Max(reach - pads[i] - (*x.shape)[2 + i], 0));
    Need(pads[rank + i] < window.kernel[i]);
  }
  Attributes attributes = node.attributes().With({{"pads", pads}});
  for (const char* name : {"auto_pad", "ceil_mode"}) attributes.Erase(name);
  return b.EmitNode(node.op().id, node.inputs(), attributes, node.outputs().size()).outputs();
}

// Floats are equal unless one is less, greater or NaN.
Values Equal(GraphBuilder& b, const Node& node) {
  Need(IsFloat(node.input(0)->dtype()));
  Value* differ = b.Emit("Or", {b.Emit("Less", node.inputs()), b.Emit("Greater", node.inputs())});
  for (Value* operand : node.inputs()) differ = b.Emit("Or", {differ, b.Emit("IsNaN", {operand})});
  return {b.Emit("Not", {differ})};
}

Values SmallestK(GraphBuilder& b, const Node& node) {
  Need(node.Int("largest") == 0 && IsFloat(node.input(0)->dtype()));
  const Node& top = b.EmitNode("TopK", {b.Emit("Neg", {node.input(0)}), node.input(1)},
                               {{"axis", node.Int("axis")}}, 2);
  return {b.Emit("Neg", {top.output(0)}), top.output(1)};
}

Values Pow(GraphBuilder& b, const Node& node) {
  Value* base = node.input(0);
  Need(IsFloat(base->dtype()) && node.input(1)->dtype() != base->dtype());
  return {b.Emit("Pow", {base, CastTo(b, node.input(1), base->dtype())})};
}

Values Shape(GraphBuilder& b, const Node& node) {
  Need(!node.attributes().empty());
  return {b.Emit("Slice", {b.Emit("Shape", {node.input(0)}), b.IntList({node.IntOr("start", 0)}),
                           b.IntList({node.IntOr("end", kToTheEnd)})})};
}

Values ReduceOverNoAxis(GraphBuilder& /*b*/, const Node& node) {
  const Value* axes = node.input(1);
  Need(node.Int("noop_with_empty_axes") != 0 && (!axes || axes->type().ElementCount() == 0));
  return {node.input(0)};
}

Values Split(GraphBuilder& b, const Node& node) {
  Need(node.attributes().Find("num_outputs"));
  Value* x = node.input(0);
  const auto count = static_cast<int64_t>(node.outputs().size());
  Value* axis = b.IntList({node.Int("axis")});
  Value* rounded_up = b.Emit("Add", {SizeOf(b, x, axis), b.IntList({count - 1})});
  Value* part = b.Emit("Div", {rounded_up, b.IntList({count})});
  Values parts;
  Value* start = b.IntList({0});
  for (int64_t i = 0; i < count; ++i) {
    Value* end = b.Emit("Add", {start, part});
    parts.push_back(b.Emit("Slice", {x, std::exchange(start, end), end, axis}));
  }
  return parts;
}

// A shape with a real 0 in it makes an empty tensor, which needs nothing of the input.
Values Reshape(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  Value* shape = node.input(1);
  Need(node.Int("allowzero") != 0 && IsComputable(x->dtype()));
  const auto empty = [&](GraphBuilder& in) {
    return in.Emit("ConstantOfShape", {shape}, {{"value", Tensor::Zeros(x->dtype(), {1})}});
  };
  if (KnownContents(shape).defined()) return {empty(b)};
  NodeSpec choice{.op = &b.model().ops().Get("If")};
  for (const bool is_empty : {true, false}) {
    choice.bodies.push_back(b.NewBody(is_empty ? "then_branch" : "else_branch"));
    GraphBuilder branch(*choice.bodies.back());
    branch.SetOutputs({is_empty ? empty(branch) : branch.Emit("Reshape", {x, shape})});
  }
  choice.inputs = {b.Emit("Equal", {b.Emit("ReduceProd", {shape}, {{"keepdims", 0}}), Int(b, 0)})};
  return b.EmitNode(std::move(choice)).outputs();
}

// Lists every axis. Those that `axes` leaves out keep their scale, size and whole extent.
Values ResizeEveryAxis(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const Ints axes = node.IntsOr("axes", {});
  Need(!axes.empty() && x->rank() > 0 && node.String("keep_aspect_ratio_policy") == "stretch");
  const int64_t rank = x->rank();
  const auto spread = [&](Value* neutral, Value* given, int64_t groups) {
    return ForEveryAxis(b, given, neutral, axes, rank, groups);
  };
  Values inputs = {x, node.input(1), node.input(2), node.input(3)};
  if (Value* roi = inputs[1]) {
    std::vector<double> whole(rank, 0);
    whole.resize(2 * rank, 1);
    inputs[1] = spread(b.Constant(Tensor::FromDoubles(roi->dtype(), {2 * rank}, whole)), roi, 2);
  }
  if (inputs[2])
    inputs[2] = spread(b.Constant(Tensor::Full(DType::kFloat32, {rank}, 1)), inputs[2], 1);
  if (inputs[3]) inputs[3] = spread(b.Emit("Shape", {x}), inputs[3], 1);
  Attributes attributes = node.attributes();
  attributes.Erase("axes");
  return {b.Emit("Resize", inputs, attributes)};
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
Values ResizeByGathering(GraphBuilder& b, const Node& node) {
  constexpr int64_t kLongestAxis = 1 << 16;
  constexpr int64_t kMostTaps = 64;
  const std::vector<ResizeAxis> axes = FixedResizeAxes(node);
  Value* y = node.input(0);
  const DType dtype = y->dtype();
  Need(IsComputable(dtype));
  Values outside;
  for (int64_t axis = std::ssize(axes) - 1; axis >= 0; --axis) {
    if (axes[axis].IsIdentity()) continue;
    const int64_t length = axes[axis].output;
    Need(std::max(length, axes[axis].input) <= kLongestAxis);
    const ResizeTaps taps = ResizeTapsAlong(node, axes[axis]);
    Need(taps.width == 1 || (IsFloat(dtype) && taps.width <= kMostTaps));
    Ints column(axes.size() - axis, 1);
    column[0] = length;

    Value* x = std::exchange(y, nullptr);
    for (int64_t tap = 0; tap < taps.width; ++tap) {
      Ints sources;
      std::vector<double> weights;
      for (int64_t i = 0; i < length; ++i) {
        sources.push_back(taps.sources[i * taps.width + tap]);
        weights.push_back(taps.weights[i * taps.width + tap]);
      }
      Value* term = Take(b, x, axis, sources);
      if (taps.width > 1)
        term = b.Emit("Mul", {term, b.Constant(Tensor::FromDoubles(dtype, column, weights))});
      y = y ? b.Emit("Add", {y, term}) : term;
    }
    if (taps.outside.empty()) continue;
    Ints flags(length);
    for (const int64_t position : taps.outside) flags[position] = 1;
    outside.push_back(b.Constant(Tensor::FromInts(DType::kBool, column, flags)));
  }
  for (Value* flags : outside) {
    y = b.Emit("Where", {flags, b.Scalar(dtype, node.Float("extrapolation_value")), y});
  }
  return {y};
}

// Keeps the elements whose column, less their row, is at least k (upper) or at most k (lower).
Values Trilu(GraphBuilder& b, const Node& node) {
  Value* x = node.input(0);
  Need(IsComputable(x->dtype()) && x->rank() >= 2);
  const auto indices = [&](int64_t axis) {
    return b.Emit("Range", {Int(b, 0), SizeOf(b, x, Int(b, x->rank() + axis)), Int(b, 1)});
  };
  Value* rows = b.Emit("Unsqueeze", {indices(-2), b.IntList({1})});
  Value* offsets = b.Emit("Sub", {indices(-1), rows});
  Value* k = node.input(1) ? node.input(1) : Int(b, 0);
  Value* cleared = b.Emit(node.Int("upper") != 0 ? "Less" : "Greater", {offsets, k});
  if (x->dtype() == DType::kBool) return {b.Emit("And", {b.Emit("Not", {cleared}), x})};
  return {b.Emit("Where", {cleared, b.Scalar(x->dtype(), 0), x})};
}

}  // namespace

std::vector<OpDef::Decomposition> Respellings(std::string_view op) {
  static const std::multimap<std::string_view, Values (*)(GraphBuilder&, const Node&)> kSpellings =
      {
          {"Add", NarrowArithmetic},
          {"ArgMax", LastExtremum},
          {"ArgMin", LastExtremum},
          {"AveragePool", PoolRoundingUp},
          {"BatchNormalization", TrainingBatchNormalization},
          {"CastLike", CastLike},
          {"Celu", Celu},
          {"Clip", Clip},
          {"DepthToSpace", DepthToSpace},
          {"Div", NarrowArithmetic},
          {"Dropout", Dropout},
          {"Equal", Equal},
          {"Hardmax", SoftmaxFamily},
          {"LogSoftmax", SoftmaxFamily},
          {"Max", Extremum},
          {"MaxPool", PoolRoundingUp},
          {"Min", Extremum},
          {"Mul", NarrowArithmetic},
          {"Pad", Pad},
          {"Pad", PadByWrapping},
          {"Pow", Pow},
          {"ReduceMax", ReduceOverNoAxis},
          {"ReduceMean", ReduceOverNoAxis},
          {"ReduceMin", ReduceOverNoAxis},
          {"ReduceProd", ReduceOverNoAxis},
          {"ReduceSum", ReduceOverNoAxis},
          {"Reshape", Reshape},
          {"Resize", ResizeEveryAxis},
          {"Resize", ResizeByGathering},
          {"Shape", Shape},
          {"Slice", SliceWithSteps},
          {"Softmax", SoftmaxFamily},
          {"Split", Split},
          {"Sub", NarrowArithmetic},
          {"TopK", SmallestK},
          {"Trilu", Trilu},
      };
  std::vector<OpDef::Decomposition> ways;
  for (auto [way, end] = kSpellings.equal_range(op); way != end; ++way)
    ways.emplace_back(way->second);
  return ways;
}

}  // namespace tenon::onnx_format
