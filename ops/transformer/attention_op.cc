// The type rule and the decomposition of tenon.MultiHeadAttention.

#include <algorithm>
#include <string>

#include "ops/expr.h"
#include "ops/index_table.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/transformer_ops.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

bool Lacks(std::string_view axes, char letter) { return axes.find(letter) == std::string::npos; }

void AttentionRule(TypeContext& context) {
  const Node& node = context.node();
  const DType dtype = CommonDType(context, {kQueries, kKeys, kValues});
  const auto heads_of = [&](size_t operand) {
    return HeadShape(LayoutOfOperand(node, operand), context.In(operand));
  };
  const Dims q = heads_of(kQueries), k = heads_of(kKeys), v = heads_of(kValues);
  MergeDims(q[3], k[3], "the depths of queries and keys");

  Dims scores = *BroadcastShapes(Dims{q[0], q[1], q[2], 1}, Dims{k[0], k[1], 1, k[2]});
  for (const ScoreStep& step : ScoreSteps(node)) {
    for (size_t i = 0; i < step.operand_count; ++i) {
      const Type& operand = context.In(step.first_operand + i);
      const DType expected = i + 1 < step.operand_count ? DType::kBool : dtype;
      if (operand.rank() > 4 || (operand.dtype != expected && operand.dtype != DType::kUnknown &&
                                 expected != DType::kUnknown)) {
        throw InvalidArgument("the step {} cannot take a {}", step.op, ToString(operand));
      }
      scores = *BroadcastShapes(scores, operand.shape.value_or(Dims(4)));
    }
  }
  MergeDims(scores[3], v[2], "the numbers of keys and values");
  scores[3] = 1;
  Dims result = *BroadcastShapes(scores, Dims{v[0], v[1], 1, v[3]});

  const std::string& axes = ResultAxes(node);
  if (Lacks(axes, 'b')) MergeDims(result[0], 1, "the batch size and that of a result without b");
  if (Lacks(axes, 'h')) result[3] = result[1] * result[3];
  Dims shape;
  for (const char letter : axes) shape.push_back(result[kHeadAxes.find(letter)]);
  context.SetTensor(0, dtype, shape);
}

int64_t KnownSize(const Dim& size) {
  if (!size.IsNumber()) throw Unimplemented("cannot be decomposed while a head's size is unknown");
  return size.number();
}

// Adds, reorders and drops axes, to turn those named by `from` into those named by `to`.
Expr Rearranged(const Expr& x, std::string_view from, std::string_view to) {
  Ints dropped, added, order;
  std::string kept;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    Lacks(to, from[axis]) ? dropped.push_back(axis) : kept.push_back(from[axis]);
  }
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (Lacks(kept, to[axis])) {
      added.push_back(axis);
    } else {
      order.push_back(static_cast<int64_t>(kept.find(to[axis])));
    }
  }
  const Expr squeezed = x.Squeeze(dropped);
  return (std::ranges::is_sorted(order) ? squeezed : squeezed.Transpose(order)).Unsqueeze(added);
}

// Leaves the last axis as [heads, depth], or as [depth] if the operand has an axis h already.
Expr CutColumns(Emitter& e, Expr x, const HeadLayout& layout) {
  const auto& [first, depth, heads, step] = layout.columns;
  if (heads > 1 && step != depth) {
    const Ints columns = IndexTable(heads * depth, [&cut = layout.columns](int64_t i) {
      return cut.first + i / cut.depth * cut.step + i % cut.depth;
    });
    return x.Gather(-1, e.Constant(Tensor::OfInts(columns).Reshaped({heads, depth})));
  }
  const int64_t width = heads * depth;
  if (x.dim(-1) != width) x = x.Slice(std::ssize(layout.axes) - 1, first, first + width);
  if (heads == 1) return x;
  Ints shape(layout.axes.size() - 1, 0);
  shape.insert(shape.end(), {heads, depth});
  return x.Apply("Reshape", {e.IntList(shape)});
}

// An operand's heads, with the axes `to`.
Expr Heads(Emitter& e, const Node& node, size_t operand, std::string_view to) {
  const HeadLayout layout = LayoutOfOperand(node, operand);
  Expr x = e.Use(node.input(operand));
  std::string axes = layout.axes;
  if (layout.columns.depth > 0) x = CutColumns(e, x, layout);
  if (layout.columns.heads > 1) axes.insert(axes.size() - 1, "h");
  x = Rearranged(x, axes, to);
  if (layout.repeats == 1) return x;
  const Ints sources = IndexTable(ElementCount({KnownSize(x.dim(1)), layout.repeats}),
                                  [&](int64_t head) { return head / layout.repeats; });
  return x.Gather(1, e.IntList(sources));
}

Expr EmitStep(Emitter& e, const Node& node, const ScoreStep& step, const Expr& scores) {
  const Expr first = e.Use(node.input(step.first_operand));
  const Expr second = e.Use(node.input(step.first_operand + 1));
  if (step.op == "Keep") return Where(first, scores, second);
  if (step.op == "Drop") return Where(first, second, scores);
  return step.operand_count == 0 ? scores.Apply(step.op) : scores.Apply(step.op, {first});
}

Values DecomposeAttention(GraphBuilder& builder, const Node& node) {
  const DType dtype = node.input(kQueries)->dtype();
  if (!IsFloat(dtype))
    throw Unimplemented("cannot be decomposed unless it is known to take floats");
  Emitter e(builder);
  Expr scores = Apply("MatMul", {Heads(e, node, kQueries, "bhsd"), Heads(e, node, kKeys, "bhds")});
  if (const float scale = node.Float("scale"); scale != 1) scores = scores * e.Scalar(dtype, scale);
  for (const ScoreStep& step : ScoreSteps(node)) scores = EmitStep(e, node, step, scores);
  Expr weights = scores.Apply("Softmax", {}, {{"axis", 3}});
  if (node.Int("nans_to_zero") != 0) {
    const Expr is_zeroed = node.IntOr("keeps_nans", 0) != 0 ? scores.Apply("Equal", {-INFINITY})
                                                                  .Cast(dtype)
                                                                  .Reduce("ReduceMin", {3})
                                                                  .Unsqueeze({3})
                                                                  .Apply("Equal", {1})
                                                            : weights.Apply("IsNaN");
    weights = Where(is_zeroed, 0, weights);
  }
  Expr y = weights.Apply("MatMul", {Heads(e, node, kValues, "bhsd")});

  const std::string& axes = ResultAxes(node);
  if (!Lacks(axes, 'h') || y.dim(1) == 1) return {Rearranged(y, "bhsd", axes).value()};
  Ints shape(axes.size(), 0);
  shape.back() = KnownSize(node.output()->dim(-1));
  y = Rearranged(y, "bhsd", std::string(axes).insert(axes.size() - 1, "h"));
  return {y.Apply("Reshape", {e.IntList(shape)}).value()};
}

}  // namespace

void AddMultiHeadAttention(OpRegistry& ops) {
  OpDef& def =
      ops.Add(kMultiHeadAttention)
          .Inputs(3, kVariadic)
          .Attr("scale", 1.0)
          .OptionalAttr("steps", Attribute::Kind::kStrings)
          .Attr("nans_to_zero", 0)
          .OptionalAttr("keeps_nans", Attribute::Kind::kInt)
          .Attr("y_axes", "bhsd")
          .Types(AttentionRule)
          .Decomposes(DecomposeAttention)
          .Doc(
              "softmax(steps(scale * q k^T)) v for each head, which it reads and writes in "
              "place. The steps apply masks and biases in the model's own order, and with "
              "nans_to_zero a query that sees no key gives zeros. So does one with a NaN among its "
              "scores, unless keeps_nans is set.");
  for (const std::string operand : {"q", "k", "v"}) {
    def.Attr(operand + "_axes", "bhsd")
        .OptionalAttr(operand + "_columns", Attribute::Kind::kInts)
        .OptionalAttr(operand + "_repeats", Attribute::Kind::kInt);
  }
}

}  // namespace tenon
