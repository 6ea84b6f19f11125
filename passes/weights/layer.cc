#include "passes/weights/layer.h"

#include <algorithm>
#include <utility>

namespace tenon::weights {
namespace {

// Conv's weights are [out, in / groups, taps...] and ConvTranspose's [in, out / groups, taps...].
bool ViewConvolution(const Tensor& weights, Layer& layer) {
  const int64_t groups = layer.node->Int("group");
  if (weights.rank() < 3 || groups < 1 || weights.dim(0) % groups != 0) return false;
  layer.view = {groups, weights.dim(0) / groups, weights.dim(1),
                weights.size() / (weights.dim(0) * weights.dim(1)),
                layer.node->Is("Conv") ? Side::kOutput : Side::kInput};
  return true;
}

bool ViewMatrix(const Tensor& weights, Layer& layer) {
  if (weights.rank() != 2) return false;
  const Node& node = *layer.node;
  layer.view = {.rows = weights.dim(0),
                .columns = weights.dim(1),
                .row_side = node.IntOr("transB", 0) != 0 ? Side::kOutput : Side::kInput};
  layer.input_axis = node.IntOr("transA", 0) != 0 ? 0 : -1;
  layer.output_axis = -1;
  if (node.Is("Gemm")) layer.gain = node.Float("alpha");
  return true;
}

bool ViewNormalization(const Tensor& scale, Layer& layer) {
  layer.view = {.rows = scale.size()};
  if (layer.node->Is("LayerNormalization")) layer.output_axis = -1;
  return scale.rank() == 1;
}

}  // namespace

std::optional<Layer> ReadLayer(const Node& node, const Value* bias) {
  const Tensor& weights = *node.input(1)->constant();
  const auto view = node.Is("Conv") || node.Is("ConvTranspose") ? ViewConvolution
                    : node.Is("Gemm") || node.Is("MatMul")      ? ViewMatrix
                                                                : ViewNormalization;
  Layer layer = {&node};
  if (weights.size() == 0 || !view(weights, layer)) return std::nullopt;

  const int64_t outputs = layer.view.Channels(Side::kOutput);
  std::optional<std::vector<double>> values =
      bias ? PerChannel(*bias->constant(), {-1, outputs}, bias->rank())
           : std::vector<double>(outputs);
  if (!values) return std::nullopt;
  layer.bias = *std::move(values);
  if (node.Is("Gemm")) {
    for (double& value : layer.bias) value *= node.Float("beta");
  }
  return layer;
}

bool IsUnpadded(const Node& conv) {
  const Ints pads = conv.IntsOr("pads", {});
  if (!conv.String("auto_pad").starts_with("SAME")) return pads == Ints(pads.size(), 0);
  const Ints& shape = conv.input(1)->constant()->shape();
  return std::all_of(shape.begin() + 2, shape.end(), [](int64_t size) { return size == 1; });
}

// After:   w' = w * scale     b' = b * scale + shift
// Before:  w' = w * scale     b' = b + gain * apply(w, shift)
std::optional<Folded> Fold(const Layer& layer, const Affine& affine, Side side) {
  const Tensor& weights = *layer.node->input(1)->constant();
  std::vector<double> bias = layer.bias;
  if (side == Side::kOutput) {
    for (size_t c = 0; c < bias.size(); ++c) bias[c] = bias[c] * affine.scale[c] + affine.shift[c];
  } else if (affine.Shifts()) {
    const std::vector<double> response = ApplyWeights(weights, layer.view, affine.shift);
    for (size_t c = 0; c < bias.size(); ++c) bias[c] += layer.gain * response[c];
  }

  Folded folded;
  if (bias != layer.bias) {
    folded.bias = FiniteList(weights.dtype(), bias);
    if (!folded.bias.defined()) return std::nullopt;
  }
  if (affine.Scales()) {
    folded.weights = ScaleWeights(weights, layer.view, side, affine.scale);
    if (!folded.weights.defined()) return std::nullopt;
  }
  return folded;
}

Value* EmitFolded(Rewriter& rewriter, const Layer& layer, Value* x, Value* bias,
                  const Folded& folded) {
  const Node& node = *layer.node;
  Value* weights = node.input(1);
  Value* new_weights =
      folded.weights.defined() ? rewriter.Constant(folded.weights, weights->name()) : weights;
  Value* new_bias =
      folded.bias.defined()
          ? rewriter.Constant(folded.bias, bias ? bias->name() : weights->name() + "_bias")
          : bias;

  if (node.Is("MatMul")) {
    if (new_bias && !bias) return rewriter.Emit("Gemm", {x, new_weights, new_bias});
    Value* product = rewriter.Clone(node, {x, new_weights}).output();
    return new_bias ? rewriter.Emit("Add", {product, new_bias}) : product;
  }
  Values operands = node.inputs();
  operands.resize(std::max<size_t>(operands.size(), 3));
  operands[0] = x;
  operands[1] = new_weights;
  operands[2] = new_bias;
  const bool beta_is_applied = node.Is("Gemm") && new_bias != bias && node.Float("beta") != 1;
  return rewriter.Clone(node, operands, beta_is_applied ? Attributes{{"beta", 1.0}} : Attributes())
      .output();
}

}  // namespace tenon::weights
