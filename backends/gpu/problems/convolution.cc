#include "backends/gpu/problems/convolution.h"

#include "runtime/lowering/layout.h"

namespace tenon {

Ints StridesOf(const TensorSpec& spec) { return StridesIn(spec.layout, spec.shape); }

WindowSizes::WindowSizes(const Window& window, const TensorSpec& x)
    : input(x.shape.begin() + 2, x.shape.end()),
      output(ToNumbers(window.output).value()),
      kernel(window.kernel),
      strides(window.strides),
      dilations(window.dilations),
      pads_begin(ToNumbers(window.pads_begin).value()),
      pads_end(ToNumbers(window.pads_end).value()) {}

ConvProblem ReadConv(const KernelRequest& request) {
  const Node& node = request.node;
  const TensorSpec& x = request.inputs[ConvProblem::kInput];
  const Dims w = ToDims(request.inputs[ConvProblem::kWeights].shape);
  const bool transposed = node.Is("ConvTranspose");
  const int64_t groups = node.Int("group");
  return {.dtype = x.dtype,
          .transposed = transposed,
          .batch = x.shape[0],
          .groups = groups,
          .inputs = x.shape[1] / groups,
          .outputs = request.outputs[0].shape[1] / groups,
          .window = {(transposed ? ConvTransposeWindow : ConvWindow)(node, ToDims(x.shape), w), x},
          .has_bias = request.Has(ConvProblem::kBias),
          .has_residual = request.Has(ConvProblem::kResidual),
          .activation = node.Is("tenon.FusedConv") ? FusedActivation(node) : Activation{}};
}

}  // namespace tenon
