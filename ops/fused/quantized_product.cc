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
  if (context.Has(2) && context.In(2).rank() > 0)
    throw InvalidArgument("x's zero point must be a scalar");
  ExpectPerChannel(context.In(kScale), channels, "the scale");
  if (context.Has(kBias)) ExpectPerChannel(context.In(kBias), channels, "the bias");
  context.SetTensor(0, DType::kFloat32, integers.TakeResults()[0].shape);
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
  Value* y = builder.Emit(IsConv(node) ? "Conv" : "MatMul", {x, w}, node.attributes());
  y = builder.Emit("Mul", {y, followed_by(node.input(kScale), spatial)});
  return {node.input(kBias) ? builder.Emit("Add", {y, followed_by(node.input(kBias), spatial)})
                            : y};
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
