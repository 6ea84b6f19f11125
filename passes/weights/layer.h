// Layers whose operands are an input, weights and a bias: convolutions, matrix products, and
// normalisations with a scale of their own.
#pragma once

#include <optional>
#include <vector>

#include "passes/weights/affine.h"
#include "passes/weights/scaling.h"

namespace tenon::weights {

// y = gain * apply(weights, x) + bias.
struct Layer {
  Channels ChannelsOn(Side side) const {
    return {side == Side::kInput ? input_axis : output_axis, view.Channels(side)};
  }

  const Node* node;
  WeightView view = {};
  int64_t input_axis = 1;
  int64_t output_axis = 1;
  double gain = 1;
  // For each output channel; zeros if there is none.
  std::vector<double> bias = {};
};

// `bias` may be null, and it and the weights are constants. Empty if either has a shape that does
// not split into channels.
std::optional<Layer> ReadLayer(const Node& node, const Value* bias);

// Whether a Conv reads nothing but its input, so that a shift of that reaches every tap.
bool IsUnpadded(const Node& conv);

// New weights and a new bias; an undefined one stays as it was.
struct Folded {
  Tensor weights;
  Tensor bias;
};

// The parameters with which the layer does `affine` too, on that side of it. Empty if they do not
// fit its type.
std::optional<Folded> Fold(const Layer& layer, const Affine& affine, Side side);

// Emits the layer on `x`. `bias` is the one that it had, if any.
Value* EmitFolded(Rewriter& rewriter, const Layer& layer, Value* x, Value* bias,
                  const Folded& folded);

}  // namespace tenon::weights
