// Operators on 8-bit levels. Each is its float namesake between DequantizeLinear and
// QuantizeLinear. A tensor's scale and zero point are the operands that follow it.

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/standard_types.h"
#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "ops/nn/window.h"
#include "ops/rule_checks.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

using Kind = Attribute::Kind;
using Shape = std::optional<Dims>;

// Where a node has its tensors of levels, and the scale of its result.
struct Places {
  std::vector<size_t> levels;
  size_t result_scale;
};

Places PlacesOf(const Node& node) {
  const std::string& name = node.op().name;
  if (name == "QLinearAdd" || name == "QLinearMul") return {{0, 3}, 6};
  if (name == "QLinearWhere") return {{1, 4}, 7};
  if (name != "QLinearConcat") return {{0}, 3};
  Places places = {{}, 0};
  for (size_t input = 2; input < node.inputs().size(); input += 3) places.levels.push_back(input);
  return places;
}

bool HasChannelsLast(const Node& node) {
  return node.IntOr("channels_last", 0) != 0 || node.op().name == "NhwcMaxPool";
}

Shape InStandardOrder(const Node& node, const Shape& shape) {
  return HasChannelsLast(node) ? ChannelsFirst(shape) : shape;
}

Shape InOwnOrder(const Node& node, const Shape& shape) {
  return HasChannelsLast(node) ? ChannelsLast(shape) : shape;
}

Expr InStandardOrder(const Node& node, const Expr& x) {
  return HasChannelsLast(node) ? x.MoveAxis(-1, 1) : x;
}

Values InOwnOrder(const Node& node, const Expr& y) {
  return {(HasChannelsLast(node) ? y.MoveAxis(1, -1) : y).value()};
}

// What the operator does to shapes and to floats, with the channels first.
struct Meaning {
  std::function<Shape(const TypeContext&, const std::vector<Shape>&)> shape;
  std::function<Expr(const Node&, const Exprs&)> apply;
};

Meaning SameAs(const std::string& op) {
  return {[op](const TypeContext& context, const std::vector<Shape>& shapes) {
            return ShapeInFloats(context, op, shapes);
          },
          [op](const Node& node, const Exprs& x) { return Apply(op, x, AttributesFor(node, op)); }};
}

// With `count_include_pad`, ONNX Runtime also counts the margin that `ceil_mode` adds, and the
// standard's AveragePool does not. So that margin is written as padding.
Meaning AveragePool() {
  return {SameAs("AveragePool").shape, [](const Node& node, const Exprs& x) {
            Attributes attributes = AttributesFor(node, "AveragePool");
            if (node.Int("ceil_mode") != 0 && node.Int("count_include_pad") != 0 &&
                !node.String("auto_pad").starts_with("SAME")) {
              const Window window = PoolWindow(node, x[0].dims());
              const size_t rank = window.kernel.size();
              Ints pads(2 * rank);
              for (size_t i = 0; i < rank; ++i) {
                pads[i] = window.pads_begin[i].number();
                pads[rank + i] = std::min(window.pads_end[i].number() + window.strides[i] - 1,
                                          window.kernel[i] - 1);
              }
              attributes.Set("pads", pads);
              for (const char* name : {"auto_pad", "ceil_mode"}) attributes.Erase(name);
            }
            return x[0].Apply("AveragePool", {}, attributes);
          }};
}

Meaning Choice() {
  return {[](const TypeContext& context, const std::vector<Shape>& shapes) {
            nn::CheckDType(context, 0, "the condition", {DType::kBool});
            return BroadcastShapes(context.In(0).shape, BroadcastShapes(shapes[0], shapes[1]));
          },
          [](const Node& node, const Exprs& x) {
            return Where(x[0].emitter().Use(node.input(0)), x[0], x[1]);
          }};
}

Meaning ReduceMean() {
  return {[](const TypeContext& context, const std::vector<Shape>& shapes) -> Shape {
            if (!shapes[0]) return std::nullopt;
            const Ints& axes = context.node().Attr("axes").AsInts();
            const int64_t rank = std::ssize(*shapes[0]);
            std::vector<bool> reduced(rank, axes.empty());
            for (const int64_t axis : axes) reduced[NormalizeAxis(axis, rank)] = true;
            Dims shape;
            for (int64_t axis = 0; axis < rank; ++axis) {
              if (!reduced[axis] || context.node().Int("keepdims") != 0)
                shape.push_back(reduced[axis] ? Dim(1) : (*shapes[0])[axis]);
            }
            return shape;
          },
          [](const Node& node, const Exprs& x) {
            return x[0].Reduce("ReduceMean", node.Attr("axes").AsInts(), node.Int("keepdims") != 0);
          }};
}

// Before opset 13, Softmax runs over all axes from `axis` on.
Meaning Softmax() {
  return {SameAs("Softmax").shape, [](const Node& node, const Exprs& x) {
            const int64_t axis = node.Int("axis");
            if (node.Int("opset") >= 13 || axis == -1)
              return x[0].Apply("Softmax", {}, {{"axis", axis}});
            const Expr rows = x[0].Apply("Flatten", {}, {{"axis", axis}}).Apply("Softmax");
            return rows.Apply("Reshape", {x[0].Sizes()});
          }};
}

void CheckParameters(const TypeContext& context, size_t scale) {
  if (!context.Has(scale)) throw InvalidArgument("operand {}, a scale, is left out", scale);
  nn::CheckDType(context, scale, "a scale", {DType::kFloat32});
  nn::CheckScalar(context, scale, "a scale");
  nn::CheckScalar(context, scale + 1, "a zero point");
}

void QLinearTypes(TypeContext& context, const Meaning& meaning) {
  const Node& node = context.node();
  const Places places = PlacesOf(node);
  const size_t first = places.levels.front();
  std::vector<Shape> shapes;
  for (const size_t input : places.levels) {
    shapes.push_back(InStandardOrder(node, context.In(input).shape));
    nn::CheckDType(context, input, "the levels", {DType::kInt8, DType::kUInt8});
    CheckParameters(context, input + 1);
    CommonDType(context, {first, input, input + 2, places.result_scale + 1});
  }
  CheckParameters(context, places.result_scale);
  context.SetTensor(0, context.In(first).dtype, InOwnOrder(node, meaning.shape(context, shapes)));
}

Values DecomposeQLinear(GraphBuilder& builder, const Node& node, const Meaning& meaning) {
  Emitter e(builder, {.constants = true});
  const Places places = PlacesOf(node);
  const DType dtype = nn::KnownDType(*node.input(places.levels.front()));
  const auto parameters = [&](size_t scale) -> Exprs {
    Value* zero = node.input(scale + 1);
    return {e.Use(node.input(scale)).AsScalar(),
            zero ? e.Use(zero).AsScalar() : e.Scalar(dtype, 0)};
  };
  Exprs reals;
  for (const size_t input : places.levels) {
    const Expr levels = InStandardOrder(node, e.Use(node.input(input)));
    reals.push_back(levels.Apply("DequantizeLinear", parameters(input + 1)));
  }
  const Expr y = meaning.apply(node, reals);
  Exprs result = parameters(places.result_scale);
  // ONNX Runtime gives the interval from 0 to 1 a whole number of steps.
  if (node.op().name == "QLinearSoftmax")
    result[0] = result[0].Apply("Reciprocal").Apply("Floor").Apply("Reciprocal");
  return InOwnOrder(node, y.Apply("QuantizeLinear", result));
}

// For an operator that is the standard's `op`, but may have its channels last.
OpDef& DefineAsStandard(OpRegistry& ops, const char* name, const std::string& op) {
  return Define(ops, name)
      .Types([op](TypeContext& context) {
        const Node& node = context.node();
        const Type x =
            Type::OfTensor(context.In(0).dtype, InStandardOrder(node, context.In(0).shape));
        std::vector<Operand> operands = context.FirstOperands(context.input_count());
        operands[0] = {&x};
        const Type y = StandardResults(node, op, operands)[0];
        context.SetTensor(0, y.dtype, InOwnOrder(node, y.shape));
      })
      .Decomposes([op](GraphBuilder& builder, const Node& node) {
        Emitter e(builder);
        Exprs inputs;
        for (Value* input : node.inputs()) inputs.push_back(e.Use(input));
        inputs[0] = InStandardOrder(node, inputs[0]);
        return InOwnOrder(node, Apply(op, inputs, AttributesFor(node, op)));
      });
}

OpDef& AddPoolAttributes(OpDef& def) {
  return def.RequiredAttr("kernel_shape", Kind::kInts)
      .Attr("auto_pad", "NOTSET")
      .Attr("ceil_mode", 0)
      .OptionalAttr("pads", Kind::kInts)
      .OptionalAttr("strides", Kind::kInts);
}

}  // namespace

void AddQLinear(OpRegistry& ops) {
  const auto define = [&](const std::string& op, const Meaning& meaning) -> OpDef& {
    return Define(ops, "QLinear" + op)
        .Inputs(2, 5)
        .With(Trait::kQuantization)
        .Types([meaning](TypeContext& context) { QLinearTypes(context, meaning); })
        .Decomposes([meaning](GraphBuilder& builder, const Node& node) {
          return DecomposeQLinear(builder, node, meaning);
        })
        .Doc(Format("{} on 8-bit levels.", op));
  };
  for (const char* op : {"Add", "Mul"}) define(op, SameAs(op)).Inputs(2, 8);
  AddPoolAttributes(define("AveragePool", AveragePool()))
      .Attr("channels_last", 0)
      .Attr("count_include_pad", 0);
  define("Concat", SameAs("Concat"))
      .Inputs(5, kVariadic)
      .RequiredAttr("axis", Kind::kInt)
      .Form(NeedsEveryOperand);
  define("GlobalAveragePool", SameAs("GlobalAveragePool")).Attr("channels_last", 0);
  define("LeakyRelu", SameAs("LeakyRelu")).Attr("alpha", 0.01);
  define("ReduceMean", ReduceMean())
      .RequiredAttr("axes", Kind::kInts)
      .RequiredAttr("keepdims", Kind::kInt);
  define("Sigmoid", SameAs("Sigmoid"));
  define("Softmax", Softmax()).Attr("axis", -1).RequiredAttr("opset", Kind::kInt);
  define("Where", Choice()).Inputs(9);

  AddConvAttributes(
      DefineAsStandard(ops, "QLinearConv", "QLinearConv")
          .Inputs(8, 9)
          .Attr("channels_last", 0)
          .Doc("The standard's QLinearConv, whose images may have the channels last."));
  AddPoolAttributes(DefineAsStandard(ops, "NhwcMaxPool", "MaxPool"))
      .OptionalAttr("dilations", Kind::kInts)
      .Doc("MaxPool on images that have the channels last.");
  const auto define_conversion = [&](const char* op) -> OpDef& {
    return DefineAsStandard(ops, op, op)
        .Inputs(2, 3)
        .Attr("axis", 1)
        .With(Trait::kQuantization)
        .Doc(Format("The standard's {}, with types that older opsets lack.", op));
  };
  define_conversion("DequantizeLinear");
  define_conversion("QuantizeLinear")
      .Implements(RoundingRule{NoiseFlow::kFlattens, ErrorGain::kThreshold});
}

}  // namespace tenon::contrib
