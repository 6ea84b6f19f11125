#include <string_view>
#include <vector>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/nn/window.h"
#include "ops/type_context.h"

namespace tenon {
namespace {

constexpr size_t kResidual = 3;

void FusedConvRule(TypeContext& context) {
  const std::vector<Operand> operands = context.FirstOperands(kResidual);
  TypeContext conv(context.node(), operands);
  ConvRule(conv);
  SetEpilogueType(context, conv.TakeResults()[0], kResidual);
}

Values DecomposeFusedConv(GraphBuilder& builder, const Node& node) {
  Attributes attributes;
  for (const auto& [name, value] : node.attributes()) {
    if (!name.starts_with("activation") && name != "winograd") attributes.Set(name, value);
  }
  Values inputs = {node.input(0), node.input(1)};
  if (node.input(2)) inputs.push_back(node.input(2));
  Value* conv = builder.Emit("Conv", inputs, attributes);
  return {EmitEpilogue(builder, node, conv, node.input(kResidual))};
}

Values DecomposeFloat16Conv(GraphBuilder& builder, const Node& node) {
  Value* exact = builder.Emit("tenon.FusedConv", node.inputs(), node.attributes());
  Value* rounded = builder.Emit("Cast", {exact}, {{"to", DType::kFloat16}});
  return {builder.Emit("Cast", {rounded}, {{"to", exact->dtype()}})};
}

}  // namespace

void AddFusedConv(OpRegistry& ops) {
  const auto add = [&](const char* id) -> OpDef& {
    OpDef& def = ops.Add(id).Inputs(2, 4).Attr("winograd", 0).Types(FusedConvRule);
    AddConvAttributes(def);
    AddActivationAttributes(def);
    return def;
  };
  add("tenon.FusedConv")
      .Decomposes(DecomposeFusedConv)
      .Doc(
          "activation(Conv(x, w, bias) + residual), where the optional residual has "
          "the result's shape. With `winograd`, a backend may use that algorithm.");
  add("tenon.Float16Conv")
      .Decomposes(DecomposeFloat16Conv)
      .Doc("tenon.FusedConv, with its result rounded to float16 but held in its own type.");
}

}  // namespace tenon
