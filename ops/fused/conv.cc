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

}  // namespace

void AddFusedConv(OpRegistry& ops) {
  OpDef& def = ops.Add("tenon.FusedConv")
                   .Inputs(2, 4)
                   .Attr("winograd", 0)
                   .Types(FusedConvRule)
                   .Decomposes(DecomposeFusedConv)
                   .Doc(
                       "activation(Conv(x, w, bias) + residual), where the optional residual has "
                       "the result's shape. With `winograd`, a backend may use that algorithm.");
  AddConvAttributes(def);
  AddActivationAttributes(def);
}

}  // namespace tenon
