#include "formats/onnx/respell.h"

#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "formats/onnx/downgrade.h"
#include "ops/op_registry.h"
#include "ops/type_context.h"
#include "support/errors.h"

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
  if (node.input(1)) y = b.Emit("Max", {y, node.input(1)});
  if (node.input(2)) y = b.Emit("Min", {y, node.input(2)});
  return {y};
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
Values Resize(GraphBuilder& b, const Node& node) {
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

Values Respell(GraphBuilder& builder, const Node& node) {
  static const std::map<std::string_view, Values (*)(GraphBuilder&, const Node&)> kSpellings = {
      {"Add", NarrowArithmetic},
      {"ArgMax", LastExtremum},
      {"ArgMin", LastExtremum},
      {"CastLike", CastLike},
      {"Clip", Clip},
      {"Div", NarrowArithmetic},
      {"Dropout", Dropout},
      {"Hardmax", SoftmaxFamily},
      {"LogSoftmax", SoftmaxFamily},
      {"Max", Extremum},
      {"Min", Extremum},
      {"Mul", NarrowArithmetic},
      {"Pad", Pad},
      {"Pow", Pow},
      {"ReduceMax", ReduceOverNoAxis},
      {"ReduceMean", ReduceOverNoAxis},
      {"ReduceMin", ReduceOverNoAxis},
      {"ReduceProd", ReduceOverNoAxis},
      {"ReduceSum", ReduceOverNoAxis},
      {"Reshape", Reshape},
      {"Resize", Resize},
      {"Shape", Shape},
      {"Softmax", SoftmaxFamily},
      {"Split", Split},
      {"Sub", NarrowArithmetic},
      {"Trilu", Trilu},
  };
  const auto found = kSpellings.find(node.op().id);
  Need(found != kSpellings.end());
  return found->second(builder, node);
}

}  // namespace tenon::onnx_format
