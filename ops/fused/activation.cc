#include "ops/fused/activation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/interfaces.h"
#include "ops/math/math_ops.h"
#include "ops/type_context.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Rules name their operators before there is a model, and so a registry.
const OpRegistry& MathOps() {
  static const OpRegistry kOps = [] {
    OpRegistry ops;
    AddMathOps(ops);
    return ops;
  }();
  return kOps;
}

float FloatOr(const Attribute* attribute, float fallback) {
  return attribute ? attribute->AsFloat() : fallback;
}

// Empty unless the operand is left out or constant, and a float holds its number exactly.
std::optional<float> Bound(const Value* operand, double if_absent) {
  if (operand && (!operand->constant() || operand->constant()->size() != 1)) return std::nullopt;
  const double bound = operand ? operand->constant()->DoubleAt(0) : if_absent;
  return static_cast<float>(bound) == bound ? std::optional<float>(bound) : std::nullopt;
}

// The attributes of the plain operator.
Attributes Parameters(const Activation& activation) {
  Attributes parameters;
  const OpDef* def = FindActivationOp(activation.op);
  if (!def) return parameters;
  if (def->defaults.Find("alpha") && (activation.op != "Swish" || activation.alpha != 1))
    parameters.Set("alpha", activation.alpha);
  if (def->defaults.Find("beta")) parameters.Set("beta", activation.beta);
  if (activation.approximates_with_tanh) parameters.Set("approximate", "tanh");
  return parameters;
}

}  // namespace

const std::vector<std::string>& ActivationOps() {
  static const std::vector<std::string> kIds = [] {
    std::vector<std::string> ids;
    for (const OpDef* def : MathOps().All()) {
      if (def->Find<FusableActivation>()) ids.push_back(def->id);
    }
    return ids;
  }();
  return kIds;
}

const OpDef* FindActivationOp(std::string_view id) {
  const OpDef* def = MathOps().Find(id);
  return def && def->Find<FusableActivation>() ? def : nullptr;
}

std::optional<Activation> AsActivation(const Node& node) {
  if (!FindActivationOp(node.op().id) || !Has(node, Trait::kElementwise)) return std::nullopt;
  if (node.Is("Clip")) {
    const DType dtype = node.output()->dtype();
    if (!IsFloat(dtype) || !IsComputable(dtype)) return std::nullopt;
    const std::optional<float> low = Bound(node.input(1), Lowest(dtype));
    const std::optional<float> high = Bound(node.input(2), Highest(dtype));
    if (!low || !high) return std::nullopt;
    return Activation{"Clip", std::min(*low, *high), *high};
  }
  const Attribute* approximate = node.FindAttr("approximate");
  return Activation{node.op().id, FloatOr(node.FindAttr("alpha"), 0),
                    FloatOr(node.FindAttr("beta"), 0),
                    approximate && approximate->AsString() == "tanh"};
}

Activation FusedActivation(const Node& node) {
  const std::string& op = node.String("activation");
  if (op.empty()) return {};
  if (!FindActivationOp(op)) {
    throw InvalidArgument("'activation' cannot be '{}'", op)
        .WithHint(Format("It is one of {}.", Join(ActivationOps())));
  }
  if (op == "Clip") {
    const float high = FloatOr(node.FindAttr("activation_max"), kInfinity);
    return {op, std::min(FloatOr(node.FindAttr("activation_min"), -kInfinity), high), high};
  }
  const Attributes& defaults = node.graph().model().ops().Get(op).defaults;
  const auto parameter = [&](const std::string& name) {
    const Attribute* fallback = defaults.Find(name);
    return fallback ? FloatOr(node.FindAttr("activation_" + name), fallback->AsFloat()) : 0;
  };
  const Attribute* approximate = node.FindAttr("activation_approximate");
  return {op, parameter("alpha"), parameter("beta"),
          op == "Gelu" && approximate && approximate->AsString() == "tanh"};
}

Attributes ActivationAttributes(const Activation& activation) {
  Attributes attributes;
  if (!activation.op.empty()) attributes.Set("activation", activation.op);
  if (activation.op == "Clip") {
    if (activation.alpha != -kInfinity) attributes.Set("activation_min", activation.alpha);
    if (activation.beta != kInfinity) attributes.Set("activation_max", activation.beta);
  }
  for (const auto& [name, value] : Parameters(activation)) {
    attributes.Set("activation_" + name, value);
  }
  return attributes;
}

void AddActivationAttributes(OpDef& def) {
  def.Attr("activation", "").OptionalAttr("activation_approximate", Attribute::Kind::kString);
  for (const std::string name : {"alpha", "beta", "min", "max"}) {
    def.OptionalAttr("activation_" + name, Attribute::Kind::kFloat);
  }
}

Value* EmitEpilogue(GraphBuilder& builder, const Node& fused, Value* x, Value* residual) {
  if (residual) x = builder.Emit("Add", {x, residual});
  const Activation activation = FusedActivation(fused);
  if (activation.op.empty()) return x;
  if (activation.op == "Clip") {
    return builder.Emit("Clip", {x, builder.Scalar(x->dtype(), activation.alpha),
                                 builder.Scalar(x->dtype(), activation.beta)});
  }
  // Every operator set has this spelling.
  if (activation.op == "Swish" && activation.alpha == 1) {
    return builder.Emit("Mul", {x, builder.Emit("Sigmoid", {x})});
  }
  return builder.Emit(activation.op, {x}, Parameters(activation));
}

void SetEpilogueType(TypeContext& context, const Type& type, size_t residual) {
  FusedActivation(context.node());
  if (context.Has(residual) && !Compatible(type, context.In(residual))) {
    throw InvalidArgument("the residual is {}, but the result is {}",
                          ToString(context.In(residual)), ToString(type));
  }
  context.Set(0, type);
}

}  // namespace tenon
