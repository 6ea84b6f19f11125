// Operators without weights that read uint8 levels.

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/fused/quantization.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

void AddLookup(OpRegistry& ops) {
  ops.Add("tenon.Lookup")
      .Inputs(2)
      .Types([](TypeContext& context) {
        ExpectLevels(context, 0);
        ExpectTable(context, 1);
        context.SetTensor(0, DType::kUInt8, context.In(0).shape);
      })
      .Decomposes([](GraphBuilder& builder, const Node& node) {
        return Values{EmitLookup(builder, node.input(0), node.input(1))};
      })
      .Doc("table[x], for x of uint8 and a table of 256 uint8.");
}

void AddBinary(OpRegistry& ops) {
  OpDef& def = ops.Add("tenon.QuantizedBinary")
                   .Inputs(2)
                   .RequiredAttr("op", Attribute::Kind::kString)
                   .Form([](const Node& node) {
                     const std::string& op = node.String("op");
                     if (op != "Add" && op != "Sub" && op != "Mul")
                       throw InvalidArgument("'op' is '{}', but must be Add, Sub or Mul", op);
                     for (const char* tensor : {"a", "b", "y"}) FusedQuantization(node, tensor);
                     FusedActivation(node);
                   })
                   .Types([](TypeContext& context) {
                     ExpectLevels(context, 0);
                     ExpectLevels(context, 1);
                     context.SetTensor(0, DType::kUInt8,
                                       BroadcastShapes(context.In(0).shape, context.In(1).shape));
                   })
                   .Decomposes([](GraphBuilder& builder, const Node& node) {
                     Value* y = builder.Emit(node.String("op"),
                                             {EmitDequantize(builder, node, "a", node.input(0)),
                                              EmitDequantize(builder, node, "b", node.input(1))});
                     return Values{
                         EmitQuantize(builder, node, "y", EmitEpilogue(builder, node, y, nullptr))};
                   })
                   .Doc(
                       "The uint8 levels of activation(op(a, b)), where `op` is Add, Sub or Mul, "
                       "and a and b are given as uint8 levels.");
  AddActivationAttributes(def);
  for (const char* tensor : {"a", "b", "y"})
    AddQuantizationAttributes(def, tensor, /*required=*/true);
}

void AddGlobalAveragePool(OpRegistry& ops) {
  OpDef& def =
      ops.Add("tenon.QuantizedGlobalAveragePool")
          .Form([](const Node& node) { FusedQuantization(node, "x"); })
          .Types([](TypeContext& context) {
            ExpectLevels(context, 0);
            const Type reals = Type::OfTensor(DType::kFloat32, context.In(0).shape);
            const Operand operands[] = {{&reals}};
            TypeContext pool(context.node(), operands);
            context.node().graph().model().ops().Get("GlobalAveragePool").type_rule()(pool);
            context.Set(0, pool.TakeResults()[0]);
          })
          .Decomposes([](GraphBuilder& builder, const Node& node) {
            return Values{builder.Emit("GlobalAveragePool",
                                       {EmitDequantize(builder, node, "x", node.input(0))})};
          })
          .Doc("GlobalAveragePool(x) in float32, where x is given as uint8 levels.");
  AddQuantizationAttributes(def, "x", /*required=*/true);
}

}  // namespace

void AddQuantizedActivations(OpRegistry& ops) {
  AddBinary(ops);
  AddGlobalAveragePool(ops);
  AddLookup(ops);
}

}  // namespace tenon
