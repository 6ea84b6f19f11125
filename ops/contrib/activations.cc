// The GELUs, and the other elementwise operators that take a bias along the last axis.

#include "ops/contrib/contrib_ops.h"
#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"

namespace tenon::contrib {
namespace {

void BiasedRule(TypeContext& context) {
  const Type& x = context.In(0);
  if (context.Has(1)) nn::KnownRank(context, {0}, 1);
  nn::MatchShape(context, 1, "the bias", {x.dim(-1)});
  if (x.HasRank()) nn::MatchShape(context, 2, "the residual", *x.shape);
  context.SetTensor(0, nn::FloatDType(context, {0, 1, 2}), x.shape);
}

void BiasSplitGeluRule(TypeContext& context) {
  Dims shape = nn::MatchShape(context, 0, "the input", Dims(3));
  shape[2] = nn::Divided(nn::MatchShape(context, 1, "the bias", {shape[2]})[0], "the width", 2);
  context.SetTensor(0, nn::FloatDType(context, {0, 1}), shape);
}

// A decomposition into `formula` of the first operand plus the bias, if there is one.
OpDef::Decomposition OfBiased(Expr (*formula)(const Expr& x, const Node& node)) {
  return [=](GraphBuilder& builder, const Node& node) {
    Emitter e(builder, {.identities = true});
    nn::KnownDType(*node.input(0));
    const Expr x = e.Use(node.input(0));
    return Values{formula(node.input(1) ? x + e.Use(node.input(1)) : x, node).value()};
  };
}

Expr Gelu(const Expr& x, const Node& /*node*/) { return x.Apply("Gelu"); }

Expr FastGelu(const Expr& x, const Node& /*node*/) {
  return x.Apply("Gelu", {}, {{"approximate", "tanh"}});
}

Expr QuickGelu(const Expr& x, const Node& node) {
  return x * (x * node.Float("alpha")).Apply("Sigmoid");
}

Expr SplitGelu(const Expr& x, const Node& /*node*/) {
  const int64_t half = x.FixedSize(2) / 2;
  const Expr gate = x.Slice(2, half, 2 * half).Apply("Gelu");
  return x.Slice(2, 0, half) * gate;
}

Expr AddResidual(const Expr& x, const Node& node) { return x + x.emitter().Use(node.input(2)); }

}  // namespace

void AddActivations(OpRegistry& ops) {
  const auto add = [&](const char* name, Expr (*formula)(const Expr&, const Node&)) -> OpDef& {
    return Define(ops, name)
        .Types(BiasedRule)
        .Decomposes(OfBiased(formula))
        .Implements(PrecisionRole::kArithmetic)
        .Implements(RoundingRule{NoiseFlow::kMixes});
  };
  add("Gelu", Gelu).Doc("The standard's Gelu.");
  add("BiasGelu", Gelu).Inputs(2).Doc("Gelu(x + bias).");
  add("FastGelu", FastGelu).Inputs(1, 2).Doc("Gelu(x + bias), approximated with tanh.");
  add("QuickGelu", QuickGelu).Attr("alpha", 1.702).Doc("x * Sigmoid(alpha * x).");
  add("BiasSplitGelu", SplitGelu)
      .Inputs(2)
      .Types(BiasSplitGeluRule)
      .Doc("The first half of each row of x + bias, times Gelu of the second.");
  add("BiasAdd", AddResidual).Inputs(3).Doc("x + bias + residual.");
}

}  // namespace tenon::contrib
