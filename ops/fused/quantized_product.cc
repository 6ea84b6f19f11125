// Products of 8-bit levels that end in floats.

#include <algorithm>
#include <vector>

#include "ops/fused/fused_ops.h"
#include "ops/graph_builder.h"
#include "ops/nn/window.h"
#include "ops/type_context.h"
#include "support/errors.h"

namespace tenon {
namespace {

constexpr size_t kScale = 4, kBias = 5;

bool IsConv(const Node& node) { return node.Is("tenon.QuantizedConv"); }
const char* IntegerOp(const Node& node) { return IsConv(node) ? "ConvInteger" : "MatMulInteger"; }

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
  std::vector<Operand> operands(kScale);
  for (size_t index = 0; index < kScale; ++index) {
    if (context.Has(index)) operands[index] = {&context.In(index), context.Constant(index)};
  }
  TypeContext integers(node, operands);
  integer_rule(integers);
  const Dim channels = context.In(1).dim(IsConv(node) ? 0 : 1);
  ExpectPerChannel(context.In(kScale), channels, "the scale");
  if (context.Has(kBias)) ExpectPerChannel(context.In(kBias), channels, "the bias");
  context.SetTensor(0, DType::kFloat32, integers.TakeResults()[0].shape);
}

Values DecomposeQuantizedProduct(GraphBuilder& builder, const Node& node) {
  const auto by_channel = [&](size_t input) {
    if (!IsConv(node)) return node.input(input);
    Ints shape(std::max<int64_t>(node.input(1)->rank() - 1, 1), 1);
    shape[0] = -1;
    return builder.Emit("Reshape", {node.input(input), builder.IntList(shape)});
  };
  Value* sums =
      builder.Emit(IntegerOp(node), {node.input(0), node.input(1), node.input(2), node.input(3)},
                   node.attributes());
  Value* y = builder.Emit("Cast", {sums}, {{"to", DType::kFloat32}});
  y = builder.Emit("Mul", {y, by_channel(kScale)});
  return {node.input(kBias) ? builder.Emit("Add", {y, by_channel(kBias)}) : y};
}

}  // namespace

void AddQuantizedProducts(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* integer_op) -> OpDef& {
    return ops.Add(name)
        .Inputs(2, 6)
        .Form([](const Node& node) {
          if (!node.input(kScale)) throw InvalidArgument("it has no scale");
        })
        .Types([integer_op](TypeContext& context) {
          const OpRegistry& all = context.node().graph().model().ops();
          QuantizedProductRule(all.Get(integer_op).type_rule(), context);
        })
        .Decomposes(DecomposeQuantizedProduct)
        .Doc(
            Format("{}(x, w, x_zero_point, w_zero_point) * scale + bias, in float32. The scale and "
                   "the optional bias are lists of one number, or of one per channel.",
                   integer_op));
  };
  AddConvAttributes(add("tenon.QuantizedConv", "ConvInteger"));
  add("tenon.QuantizedMatMul", "MatMulInteger");
}

}  // namespace tenon
