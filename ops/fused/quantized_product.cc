// Products of 8-bit levels, and all that a quantised layer does to their sums.

#include "ops/fused/quantized_product.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/fused/quantization.h"
#include "ops/graph_builder.h"
#include "ops/nn/window.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

using quantized_product::kBias, quantized_product::kResidual, quantized_product::kScale,
    quantized_product::kTable;

bool IsConv(const Node& node) { return node.Is(quantized_product::kConv); }

void ExpectPerChannel(const Type& type, const Dim& channels, const char* what) {
  if (Compatible(type, Type::OfTensor(DType::kFloat32, Dims{channels}))) return;
  if (Compatible(type, Type::OfTensor(DType::kFloat32, Dims{1}))) return;
  throw InvalidArgument("{} must be a list of one float32, or one per channel, but is {}", what,
                        ToString(type));
}

void QuantizedProductRule(const OpDef::TypeRule& integer_rule, TypeContext& context) {
  const Node& node = context.node();
  const int64_t weight_rank = context.In(1).rank();
  if (IsConv(node) ? weight_rank < 3 : weight_rank != 2) {
    throw InvalidArgument("the weights cannot be {}", ToString(context.In(1)));
  }
  const std::vector<Operand> operands = context.FirstOperands(kScale);
  TypeContext integers(node, operands);
  integer_rule(integers);
  const Dim channels = context.In(1).dim(IsConv(node) ? 0 : 1);
  if (context.Has(2) && context.In(2).rank() > 0)
    throw InvalidArgument("x's zero point must be a scalar");
  ExpectPerChannel(context.In(kScale), channels, "the scale");
  if (context.Has(kBias)) ExpectPerChannel(context.In(kBias), channels, "the bias");
  if (context.Has(kTable)) ExpectTable(context, kTable);
  const std::optional<Dims> shape = integers.TakeResults()[0].shape;
  const auto type_of = [&](const char* tensor) {
    return Type::OfTensor(FusedQuantization(node, tensor) ? DType::kUInt8 : DType::kFloat32, shape);
  };
  SetEpilogueType(context, type_of("residual"), kResidual);
  context.Set(0, type_of("y"));
}

void ExpectForm(const Node& node) {
  if (!node.input(kScale)) throw InvalidArgument("it has no scale");
  FusedQuantization(node, "sum");
  if (FusedQuantization(node, "residual") && !node.input(kResidual))
    throw InvalidArgument("it has 'residual_scale', but no residual");
  if (!FusedQuantization(node, "y") && node.input(kTable))
    throw InvalidArgument("it has a table, but no 'y_scale'");
}

// In floats, since onnxruntime's integer operators saturate on some processors, and its ConvInteger
// takes only one zero point.
Values DecomposeQuantizedProduct(GraphBuilder& builder, const Node& node) {
  const auto to_float = [&](size_t input) {
    return builder.Emit("Cast", {node.input(input)}, {{"to", DType::kFloat32}});
  };
  // A list runs along a matrix's last axis as it is. An image needs axes after it.
  const auto followed_by = [&](Value* list, int64_t axes) {
    if (!IsConv(node)) return list;
    Ints shape(std::max<int64_t>(axes, 0) + 1, 1);
    shape[0] = -1;
    return builder.Emit("Reshape", {list, builder.IntList(shape)});
  };
  const int64_t spatial = node.input(1)->rank() - 2;
  Value *x = to_float(0), *w = to_float(1);
  if (node.input(2)) x = builder.Emit("Sub", {x, to_float(2)});
  if (node.input(3)) w = builder.Emit("Sub", {w, followed_by(to_float(3), spatial + 1)});
  const char* op = IsConv(node) ? "Conv" : "MatMul";
  Attributes attributes;
  for (const OpDef::AttrSpec& spec : builder.model().ops().Get(op).attribute_specs()) {
    if (const Attribute* value = node.attributes().Find(spec.name))
      attributes.Set(spec.name, *value);
  }
  Value* y = builder.Emit(op, {x, w}, attributes);
  y = builder.Emit("Mul", {y, followed_by(node.input(kScale), spatial)});
  if (node.input(kBias)) y = builder.Emit("Add", {y, followed_by(node.input(kBias), spatial)});
  y = EmitDequantize(builder, node, "sum", EmitQuantize(builder, node, "sum", y));
  Value* residual = EmitDequantize(builder, node, "residual", node.input(kResidual));
  y = EmitQuantize(builder, node, "y", EmitEpilogue(builder, node, y, residual));
  return {node.input(kTable) ? EmitLookup(builder, y, node.input(kTable)) : y};
}

}  // namespace

void AddQuantizedProducts(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* integer_op) -> OpDef& {
    OpDef& def =
        ops.Add(name)
            .Inputs(2, kTable + 1)
            .Form(ExpectForm)
            .Types([integer_op](TypeContext& context) {
              const OpRegistry& all = context.node().graph().model().ops();
              QuantizedProductRule(all.Get(integer_op).type_rule(), context);
            })
            .Decomposes(DecomposeQuantizedProduct)
            .Doc(Format(
                "activation({}(x, w, x_zero_point, w_zero_point) * scale + bias + residual), in "
                "float32. The scale and "
                "the optional bias are lists of one number, or of one per channel. With "
                "`sum_scale`, the terms before the optional residual are rounded to 8 bits. With "
                "`residual_scale`, the residual is uint8 levels. With `y_scale` so is the result, "
                "which an optional last operand of 256 uint8 then maps to others.",
                integer_op));
    AddActivationAttributes(def);
    for (const char* tensor : {"sum", "residual", "y"})
      AddQuantizationAttributes(def, tensor, /*required=*/false);
    return def;
  };
  AddConvAttributes(add(quantized_product::kConv, "ConvInteger"));
  add(quantized_product::kMatMul, "MatMulInteger");
}

}  // namespace tenon
