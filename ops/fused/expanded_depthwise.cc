// An inverted residual block, or two of its three layers.

#include <vector>

#include "ops/fused/activation.h"
#include "ops/fused/fused_ops.h"
#include "ops/nn/window.h"
#include "ops/rule_checks.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr size_t kExpandWeights = 1, kExpandBias = 2, kWeights = 3, kBias = 4;
constexpr size_t kProjectWeights = 5, kProjectBias = 6, kResidual = 7;

// The shape that a 1 by 1 convolution gives `image`, if its weights are there. Its bias follows
// them.
Dims AfterPointwise(const TypeContext& context, Dims image, size_t weights, const char* layer) {
  if (!context.Has(weights)) return image;
  const Dims w = ShapeOfRank(context.In(weights), 4, Format("the {}'s weights", layer).c_str());
  MergeDims(image[1], w[1], Format("the channels of the {}'s input and weights", layer).c_str());
  MergeDims(w[2] * w[3], 1, Format("the {}'s taps and one", layer).c_str());
  image[1] = w[0];
  if (context.Has(weights + 1)) {
    MergeDims(ShapeOfRank(context.In(weights + 1), 1, Format("the {}'s bias", layer).c_str())[0],
              w[0], Format("the size of the {}'s bias and its channels", layer).c_str());
  }
  return image;
}

void ExpandedDepthwiseRule(TypeContext& context) {
  const DType dtype = SharedFloatType(
      context, {0, kExpandWeights, kExpandBias, kWeights, kBias, kProjectWeights, kProjectBias});
  Dims image = AfterPointwise(context, ShapeOfRank(context.In(0), 4, "the input"), kExpandWeights,
                              "expansion");
  image[1] = MergeDims(image[1], context.node().Int("group"), "the channels and the groups");
  MergeDims(context.In(kWeights).dim(0), image[1], "the second weights' filters and the groups");
  const Type expanded = Type::OfTensor(dtype, image);
  const std::vector<Operand> operands = {
      {&expanded}, {&context.In(kWeights)}, {context.Has(kBias) ? &context.In(kBias) : nullptr}};
  TypeContext depthwise(context.node(), operands);
  ConvRule(depthwise);
  image = AfterPointwise(context, ShapeOfRank(depthwise.TakeResults()[0], 4, "the image"),
                         kProjectWeights, "projection");
  SetEpilogueType(context, Type::OfTensor(dtype, image), kResidual);
}

void CheckForm(const Node& node) {
  if (!node.input(kWeights)) throw InvalidArgument("it has no second weights");
  if (node.input(kExpandBias) && !node.input(kExpandWeights))
    throw InvalidArgument("it has a first bias, but no first weights");
  if ((node.input(kProjectBias) || node.input(kResidual)) && !node.input(kProjectWeights))
    throw InvalidArgument("it has a third bias or a residual, but no third weights");
}

Values DecomposeExpandedDepthwise(GraphBuilder& builder, const Node& node) {
  const Attributes activation = ActivationAttributes(FusedActivation(node));
  Attributes window = node.attributes();
  window.Erase("activates_projection");
  Value* y = node.input(0);
  if (node.input(kExpandWeights)) {
    y = builder.Emit("tenon.FusedConv", {y, node.input(kExpandWeights), node.input(kExpandBias)},
                     activation);
  }
  y = builder.Emit("tenon.FusedConv", {y, node.input(kWeights), node.input(kBias)}, window);
  if (!node.input(kProjectWeights)) return {y};
  return {builder.Emit(
      "tenon.FusedConv",
      {y, node.input(kProjectWeights), node.input(kProjectBias), node.input(kResidual)},
      node.Int("activates_projection") != 0 ? activation : Attributes())};
}

}  // namespace

void AddExpandedDepthwise(OpRegistry& ops) {
  OpDef& def =
      ops.Add("tenon.ExpandedDepthwise")
          .Inputs(1, 8)
          .Attr("activates_projection", 0)
          .Form(CheckForm)
          .Types(ExpandedDepthwiseRule)
          .Decomposes(DecomposeExpandedDepthwise)
          .Doc(
              "Conv(activation(Conv(activation(Conv(x, w1, bias1)), w2, bias2)), w3, bias3) + "
              "residual, on images. The second convolution is depthwise, and has the attributes. "
              "The "
              "others are 1 by 1, and either may be left out. With `activates_projection`, the "
              "activation follows the last one too.");
  AddConvAttributes(def);
  AddActivationAttributes(def);
}

}  // namespace tenon
