// The first two layers of an inverted residual block.

#include <vector>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/nn/window.h"
#include "ops/rule_checks.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kExpandWeights = 1, kExpandBias = 2, kWeights = 3, kBias = 4;

void ExpandedDepthwiseRule(TypeContext& context) {
  const DType dtype = SharedFloatType(context, {0, kExpandWeights, kExpandBias, kWeights, kBias});
  Dims image = ShapeOfRank(context.In(0), 4, "the input");
  const Dims expand = ShapeOfRank(context.In(kExpandWeights), 4, "the first weights");
  MergeDims(image[1], expand[1], "the input's and the first weights' channels");
  MergeDims(expand[2] * expand[3], 1, "the first weights' taps and one");
  image[1] = MergeDims(expand[0], context.node().Int("group"), "the channels and the groups");
  MergeDims(context.In(kWeights).dim(0), image[1], "the second weights' filters and the groups");
  if (context.Has(kExpandBias)) {
    MergeDims(ShapeOfRank(context.In(kExpandBias), 1, "the first bias")[0], image[1],
              "the first bias's size and the channels");
  }
  const Type expanded = Type::OfTensor(dtype, image);
  const std::vector<Operand> operands = {
      {&expanded}, {&context.In(kWeights)}, {context.Has(kBias) ? &context.In(kBias) : nullptr}};
  TypeContext depthwise(context.node(), operands);
  ConvRule(depthwise);
  FusedActivation(context.node());
  context.Set(0, depthwise.TakeResults()[0]);
}

Values DecomposeExpandedDepthwise(GraphBuilder& builder, const Node& node) {
  Value* expanded = builder.Emit(
      "tenon.FusedConv", {node.input(0), node.input(kExpandWeights), node.input(kExpandBias)},
      ActivationAttributes(FusedActivation(node)));
  return {builder.Emit("tenon.FusedConv", {expanded, node.input(kWeights), node.input(kBias)},
                       node.attributes())};
}

}  // namespace

void AddExpandedDepthwise(OpRegistry& ops) {
  OpDef& def =
      ops.Add("tenon.ExpandedDepthwise")
          .Inputs(2, 5)
          .Form([](const Node& node) {
            if (!node.input(kWeights)) throw InvalidArgument("it has no second weights");
          })
          .Types(ExpandedDepthwiseRule)
          .Decomposes(DecomposeExpandedDepthwise)
          .Doc(
              "activation(Conv(activation(Conv(x, w1, bias1)), w2, bias2)), on images. The "
              "first convolution is 1 by 1. The second is depthwise, and has the attributes.");
  AddConvAttributes(def);
  AddActivationAttributes(def);
}

}  // namespace tenon
