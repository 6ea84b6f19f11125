// Products and convolutions that have taken in a scale, a transposition or an activation.

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.h"
#include "ops/contrib/contrib_ops.h"
#include "ops/contrib/standard_types.h"
#include "ops/expr.h"
#include "ops/interfaces.h"
#include "ops/nn/definitions.h"
#include "ops/nn/window.h"
#include "support/make_error.h"

namespace tenon::contrib {
namespace {

constexpr std::string_view kActivation = "activation";

Type Permuted(const Type& type, const Ints& order) {
  if (type.rank() != std::ssize(order)) return Type::OfTensor(type.dtype, std::nullopt);
  Dims shape;
  for (const int64_t axis : order) shape.push_back(type.dim(axis));
  return Type::OfTensor(type.dtype, shape);
}

// `transBatch` moves the first axis behind the batch, and `trans` then swaps the last two.
Ints FactorOrder(const Node& node, size_t factor, int64_t rank) {
  Ints order(std::max<int64_t>(rank, 0));
  std::iota(order.begin(), order.end(), 0);
  if (rank > 2 && node.Int(factor == 0 ? "transBatchA" : "transBatchB") != 0) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (rank > 1 && node.Int(factor == 0 ? "transA" : "transB") != 0) {
    std::swap(order[rank - 2], order[rank - 1]);
  }
  return order;
}

void FusedMatMulRule(TypeContext& context) {
  const auto factor = [&](size_t input) {
    return Permuted(context.In(input),
                    FactorOrder(context.node(), input, context.In(input).rank()));
  };
  const Type a = factor(0), b = factor(1);
  nn::FloatDType(context, {0, 1});
  context.Set(0, StandardResults(context.node(), "MatMul", {{&a}, {&b}})[0]);
}

Values DecomposeFusedMatMul(GraphBuilder& builder, const Node& node) {
  Emitter e(builder, {.identities = true});
  const auto factor = [&](size_t input) {
    const Expr x = e.Use(node.input(input));
    // Rank 3 shows whether either flag is set.
    if (std::ranges::is_sorted(FactorOrder(node, input, 3))) return x;
    const Ints order = FactorOrder(node, input, x.rank());
    return std::ranges::is_sorted(order) ? x : x.Transpose(order);
  };
  return {(Apply("MatMul", {factor(0), factor(1)}) * node.Float("alpha")).value()};
}

// Its parameters are the attributes `activation_alpha` and so on.
Expr GemmActivation(const Expr& x, const Node& node) {
  const std::string& op = node.String(kActivation);
  if (op.empty()) return x;
  if (op == "ScaledTanh" || op == "ParametricSoftplus") {
    const Expr scaled = x * node.Float("activation_beta");
    return scaled.Apply(op == "ScaledTanh" ? "Tanh" : "Softplus") * node.Float("activation_alpha");
  }
  const OpDef* def = node.graph().model().ops().Find(op);
  if (!def || !def->Has(Trait::kElementwise) || def->input_count().max != 1) {
    throw Unimplemented("the activation '{}' is not supported", op);
  }
  Attributes attributes;
  for (const OpDef::AttrSpec& spec : def->attribute_specs()) {
    const Attribute* given = node.FindAttr(Format("{}_{}", kActivation, spec.name));
    if (given) attributes.Set(spec.name, *given);
  }
  return x.Apply(op, {}, std::move(attributes));
}

Values DecomposeFusedGemm(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const Expr product = e.Use(builder.Emit("Gemm", node.inputs(), AttributesFor(node, "Gemm")));
  return {GemmActivation(product, node).value()};
}

void FusedConvRule(TypeContext& context) {
  const Type y = StandardResults(context.node(), "Conv", context.FirstOperands(3))[0];
  CommonDType(context, {0, 3});
  if (y.HasRank()) nn::MatchShape(context, 3, "the residual", *y.shape);
  context.Set(0, y);
}

// Its parameters are the list `activation_params`.
Expr ConvActivation(const Expr& x, const Node& node) {
  const std::string& op = node.String(kActivation);
  const auto parameter = [&](size_t index) {
    const Attribute* list = node.FindAttr("activation_params");
    if (!list || list->AsFloats().size() <= index) {
      throw InvalidArgument("'activation_params' has too few numbers for {}", op);
    }
    return list->AsFloats()[index];
  };
  if (op.empty()) return x;
  if (op == "Relu" || op == "Tanh" || op == "Sigmoid" || op == "HardSwish") return x.Apply(op);
  if (op == "LeakyRelu") return x.Apply(op, {}, {{"alpha", parameter(0)}});
  if (op == "Clip") return x.Apply(op, {parameter(0), parameter(1)});
  if (op != "HardSigmoid") throw Unimplemented("the activation '{}' is not supported", op);
  return x.Apply(op, {}, {{"alpha", parameter(0)}, {"beta", parameter(1)}});
}

Values DecomposeFusedConv(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const auto in = [&](size_t input) { return e.Use(node.input(input)); };
  const Expr y = Apply("Conv", {in(0), in(1), in(2)}, AttributesFor(node, "Conv"));
  return {ConvActivation(in(3) ? y + in(3) : y, node).value()};
}

// The weights too have their input channels last.
void NhwcConvRule(TypeContext& context) {
  const auto planar = [&](size_t input) {
    return Type::OfTensor(context.In(input).dtype, ChannelsFirst(context.In(input).shape));
  };
  const Type x = planar(0), w = planar(1);
  std::vector<Operand> operands = context.FirstOperands(3);
  operands[0] = {&x};
  operands[1] = {&w};
  const Type y = StandardResults(context.node(), "Conv", operands)[0];
  context.SetTensor(0, y.dtype, ChannelsLast(y.shape));
}

Values DecomposeNhwcConv(GraphBuilder& builder, const Node& node) {
  Emitter e(builder);
  const auto planar = [&](size_t input) { return e.Use(node.input(input)).MoveAxis(-1, 1); };
  const Expr y = Apply("Conv", {planar(0), planar(1), e.Use(node.input(2))}, node.attributes());
  return {y.MoveAxis(1, -1).value()};
}

}  // namespace

void AddFusedLayers(OpRegistry& ops) {
  const auto add = [&](const char* name) -> OpDef& {
    return Define(ops, name)
        .Implements(PrecisionRole::kProduct)
        .Implements(RoundingRule{NoiseFlow::kLayer});
  };
  add("FusedMatMul")
      .Inputs(2)
      .Attr("alpha", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Attr("transBatchA", 0)
      .Attr("transBatchB", 0)
      .Types(FusedMatMulRule)
      .Decomposes(DecomposeFusedMatMul)
      .Doc("alpha * MatMul of factors that may be transposed.");
  add("FusedGemm")
      .Inputs(2, 3)
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .Attr("transA", 0)
      .Attr("transB", 0)
      .Attr("activation", "")
      .OptionalAttr("activation_alpha", Attribute::Kind::kFloat)
      .OptionalAttr("activation_beta", Attribute::Kind::kFloat)
      .OptionalAttr("activation_gamma", Attribute::Kind::kFloat)
      .Types(ops.Get("Gemm").type_rule())
      .Decomposes(DecomposeFusedGemm)
      .Doc("activation(Gemm(a, b, c)).");
  AddConvAttributes(add("FusedConv")
                        .Inputs(2, 4)
                        .Attr("activation", "")
                        .OptionalAttr("activation_params", Attribute::Kind::kFloats)
                        .Types(FusedConvRule)
                        .Decomposes(DecomposeFusedConv)
                        .Doc("activation(Conv(x, w, bias) + residual)."));
  AddConvAttributes(add("NhwcConv")
                        .Inputs(2, 3)
                        .Types(NhwcConvRule)
                        .Decomposes(DecomposeNhwcConv)
                        .Doc("Conv, with the channels of input, weights and result last."));
}

}  // namespace tenon::contrib
