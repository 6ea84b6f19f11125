#include "backends/accelerator/quantized_form.h"

#include <llvm/ADT/STLExtras.h>

namespace tenon {
namespace {

DType FirstByteType(const std::vector<DType>& dtypes) {
  const auto found = llvm::find_if(dtypes, [](DType dtype) { return BitWidth(dtype) == 8; });
  return found == dtypes.end() ? DType::kInt8 : *found;
}

}  // namespace

QuantizedForm QuantizedFormOf(const Profile& profile) {
  QuantizedForm form = {
      .before = "norm_legalize_pass",
      .activations = DType::kInt8,
      .symmetric_activations = true,
      .integer_bias = false,
      .adds_pairs_in_16_bits = false,
      .layers = {"Conv", "ConvTranspose", "Gemm", "MatMul"},
      .between_layers = {"Add", "AveragePool", "Concat", "GlobalAveragePool"},
      .rounds_results = false,
      .fused = {{"Conv", "Add"}},
      .quantizes_layers_between_pairs = false,
      .dynamic = profile.Has("DynamicQuantizeLinear") && profile.Has("MatMulInteger"),
      .int4_zero_points = false};
  if (const std::optional<QuantizedScheme>& scheme = profile.quantized) {
    form.activations = FirstByteType(scheme->activations);
    form.weights = FirstByteType(scheme->weights);
    form.symmetric_activations = scheme->symmetric_activations;
    form.per_channel = scheme->per_channel;
    form.integer_bias = form.integers_only = true;
    form.fused = scheme->fused;
  } else if (!profile.Has("DequantizeLinear")) {
    form.layers.clear();
  }
  return form;
}

}  // namespace tenon
