#include <optional>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/rule_checks.h"
#include "ops/type_context.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kBias = 2, kResidual = 3;

// The sizes of the matrix that `w` stands for.
Dims MatrixShape(const Node& node, const Type& w) {
  const Attribute* columns = node.FindAttr("packed_columns");
  if (!columns) return ShapeOfRank(w, 2, "the weight matrix");
  const Dims panels = ShapeOfRank(w, 3, "the packed weights");
  if (columns->AsInt() < 1 || panels[2] == 0) throw InvalidArgument("the panels are empty");
  MergeDims(CeilDiv(columns->AsInt(), panels[2]), panels[0], "the panels needed and those given");
  return {panels[1], columns->AsInt()};
}

Value* Unpacked(GraphBuilder& builder, Value* w, int64_t columns) {
  Value* rows = builder.Emit("Transpose", {w}, {{"perm", Ints{1, 0, 2}}});
  return builder.Emit("Slice", {builder.Emit("Flatten", {rows}), builder.IntList({0}),
                                builder.IntList({columns}), builder.IntList({1})});
}

void FullyConnectedRule(TypeContext& context) {
  const bool is_packed = context.node().FindAttr("packed_columns");
  const DType dtype =
      is_packed ? SharedFloatType(context, {0, kBias}) : SharedFloatType(context, {0, 1, kBias});
  if (is_packed) SharedFloatType(context, {1});
  const Type& x = context.In(0);
  if (x.rank() == 0) throw InvalidArgument("the input cannot be a scalar");
  const Dims w = MatrixShape(context.node(), context.In(1));
  MergeDims(x.dim(-1), w[0], "the input's last size and the weights' first");
  Dim width = w[1];
  if (context.Has(kBias)) {
    ShapeOfRank(context.In(kBias), 1, "the bias");
    width = MergeDims(width, context.In(kBias).dim(0), "the weights' last size and the bias's");
  }
  std::optional<Dims> shape = x.shape;
  if (shape) shape->back() = width;
  SetEpilogueType(context, Type::OfTensor(dtype, shape), kResidual);
}

Values DecomposeFullyConnected(GraphBuilder& builder, const Node& node) {
  Value* w = node.input(1);
  if (const Attribute* columns = node.FindAttr("packed_columns"))
    w = Unpacked(builder, w, columns->AsInt());
  if (const DType dtype = node.output()->dtype();
      node.FindAttr("packed_columns") && w->dtype() != dtype)
    w = builder.Emit("Cast", {w}, {{"to", dtype}});
  Value* y = builder.Emit("MatMul", {node.input(0), w});
  if (node.input(kBias)) y = builder.Emit("Add", {y, node.input(kBias)});
  return {EmitEpilogue(builder, node, y, node.input(kResidual))};
}

}  // namespace

void AddFullyConnected(OpRegistry& ops) {
  AddActivationAttributes(
      ops.Add("tenon.FullyConnected")
          .Inputs(2, 4)
          .OptionalAttr("packed_columns", Attribute::Kind::kInt)
          .Types(FullyConnectedRule)
          .Decomposes(DecomposeFullyConnected)
          .Doc("activation(x w + bias + residual), for x of [..., K], w of [K, N], an optional "
               "bias of [N] and an optional residual of the result's shape. With `packed_columns`, "
               "which is N, w is [panels, K, columns in a panel], and may be of a narrower type."));
}

}  // namespace tenon
