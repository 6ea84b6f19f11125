#include <optional>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/rule_checks.h"
#include "ops/type_context.h"
#include "support/errors.h"

namespace tenon {
namespace {

constexpr size_t kBias = 2, kResidual = 3;

void FullyConnectedRule(TypeContext& context) {
  const DType dtype = SharedFloatType(context, {0, 1, kBias});
  const Type& x = context.In(0);
  const Type& w = context.In(1);
  if (x.rank() == 0) throw InvalidArgument("the input cannot be a scalar");
  ShapeOfRank(w, 2, "the weight matrix");
  MergeDims(x.dim(-1), w.dim(0), "the input's last size and the weights' first");
  Dim width = w.dim(1);
  if (context.Has(kBias)) {
    ShapeOfRank(context.In(kBias), 1, "the bias");
    width = MergeDims(width, context.In(kBias).dim(0), "the weights' last size and the bias's");
  }
  std::optional<Dims> shape = x.shape;
  if (shape) shape->back() = width;
  SetEpilogueType(context, Type::OfTensor(dtype, shape), kResidual);
}

Values DecomposeFullyConnected(GraphBuilder& builder, const Node& node) {
  Value* y = builder.Emit("MatMul", {node.input(0), node.input(1)});
  if (node.input(kBias)) y = builder.Emit("Add", {y, node.input(kBias)});
  return {EmitEpilogue(builder, node, y, node.input(kResidual))};
}

}  // namespace

void AddFullyConnected(OpRegistry& ops) {
  AddActivationAttributes(
      ops.Add("tenon.FullyConnected")
          .Inputs(2, 4)
          .Types(FullyConnectedRule)
          .Decomposes(DecomposeFullyConnected)
          .Doc("activation(x w + bias + residual), for x of [..., K], w of [K, N], an optional "
               "bias of [N] and an optional residual of the result's shape."));
}

}  // namespace tenon
