// Activations. The decompositions are spelt as PyTorch exports them, which is the form that other
// runtimes recognise and fuse.
#include <cmath>
#include <numbers>

#include "ops/graph_builder.h"
#include "ops/math/families.h"
#include "ops/math/operand_checks.h"
#include "support/errors.h"

namespace tenon::math {
namespace {

void GeluTypes(TypeContext& context) {
  ExpectOneOf(context.node(), "approximate", {"none", "tanh"});
  Unary(kFloats)(context);
}

// In ONNX Runtime the slope may enlarge the result.
void PReluTypes(TypeContext& context) {
  context.SetTensor(0, SharedDType(context, kNumbers),
                    BroadcastShapes(context.In(0).shape, context.In(1).shape));
}

Value* ScalarLike(GraphBuilder& builder, const Value* x, double value) {
  if (!IsFloat(x->dtype())) {
    throw Unimplemented("{} is not known to hold floats", Describe(*x));
  }
  return builder.Scalar(x->dtype(), value);
}

Values DecomposeSwish(GraphBuilder& builder, const Node& node) {
  Value* x = node.input(0);
  const float alpha = node.Float("alpha");
  Value* scaled = alpha == 1 ? x : builder.Emit("Mul", {x, ScalarLike(builder, x, alpha)});
  return {builder.Emit("Mul", {x, builder.Emit("Sigmoid", {scaled})})};
}

Values DecomposeHardSwish(GraphBuilder& builder, const Node& node) {
  Value* x = node.input(0);
  return {builder.Emit("Mul", {x, builder.Emit("HardSigmoid", {x}, {{"alpha", 1.0 / 6}})})};
}

Values DecomposeMish(GraphBuilder& builder, const Node& node) {
  Value* x = node.input(0);
  return {builder.Emit("Mul", {x, builder.Emit("Tanh", {builder.Emit("Softplus", {x})})})};
}

Values DecomposeGelu(GraphBuilder& builder, const Node& node) {
  Value* x = node.input(0);
  const auto number = [&](double value) { return ScalarLike(builder, x, value); };
  const auto add = [&](Value* a, Value* b) { return builder.Emit("Add", {a, b}); };
  const auto mul = [&](Value* a, Value* b) { return builder.Emit("Mul", {a, b}); };
  Value* half = number(0.5);
  Value* one = number(1);
  if (node.String("approximate") == "none") {
    Value* erf = builder.Emit("Erf", {builder.Emit("Div", {x, number(std::numbers::sqrt2)})});
    return {mul(mul(x, add(erf, one)), half)};
  }
  Value* cube = mul(x, mul(x, x));
  Value* cubic = add(x, mul(number(0.044715), cube));
  Value* tanh = builder.Emit("Tanh", {mul(number(std::sqrt(2 / std::numbers::pi)), cubic)});
  return {mul(half, mul(x, add(one, tanh)))};
}

}  // namespace

void AddActivationOps(OpRegistry& ops) {
  const auto add = [&](const char* name, int64_t since) -> OpDef& {
    return ops.Add(name).Since(since).Inputs(1).With(Trait::kElementwise).Types(Unary(kFloats));
  };
  add("Relu", 1).Types(Unary(kSignedNumbers));
  add("LeakyRelu", 1).Attr("alpha", 0.01);
  add("PRelu", 1).Inputs(2).Types(PReluTypes);
  add("ThresholdedRelu", 10).Attr("alpha", 1.0);
  add("Shrink", 9).Attr("bias", 0.0).Attr("lambd", 0.5).Types(Unary(kNumbers));
  add("Elu", 1).Attr("alpha", 1.0);
  add("Celu", 12).Attr("alpha", 1.0);
  add("Selu", 1).Attr("alpha", 1.6732631921768188).Attr("gamma", 1.0507010221481323);
  add("Sigmoid", 1);
  add("HardSigmoid", 1).Attr("alpha", 0.2).Attr("beta", 0.5);
  add("Softplus", 1);
  add("Softsign", 1);
  add("Swish", 24).Attr("alpha", 1.0).Decomposes(DecomposeSwish);
  add("HardSwish", 14).Decomposes(DecomposeHardSwish);
  add("Mish", 18).Decomposes(DecomposeMish);
  add("Gelu", 20).Attr("approximate", "none").Types(GeluTypes).Decomposes(DecomposeGelu);
}

}  // namespace tenon::math
