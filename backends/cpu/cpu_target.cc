#include "backends/cpu/cpu_target.h"

#include "analysis/registry.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/cpu_passes.h"
#include "ops/contrib/group_query_attention.h"
#include "pass_builder/lists.h"
#include "passes/quantize/form.h"

namespace tenon {
namespace {

PassList CpuList() {
  using lists::Cleanup, lists::Passes, lists::Recognition, lists::Recurrent, lists::Simplification;
  return Passes({"simplify_with_basic_ops_pass", "attention_lstm_fuse_pass",
                 "inline_functions_pass", "cpu_blocked_product_pass"}) +
         lists::ContribLowering() + Cleanup() + Recognition() +
         Passes({"multihead_matmul_fuse_pass", "embedding_eltwise_layernorm_fuse_pass"}) +
         Simplification() + Recurrent() + Cleanup() +
         Passes({
             "skip_layernorm_fuse_pass",
             "cpu_quantized_product_pass",
             "cpu_quantized_activation_pass",
             // A quantised shuffle has only now lost the roundings between its steps.
             "shuffle_channel_detect_pass",
             "cpu_integer_product_pass",
             // Again, for weights that have been folded or quantised since.
             "cpu_blocked_product_pass",
             "conv_elementwise_add_act_fuse_pass",
             "fc_elementwise_add_act_fuse_pass",
             // After products are fused, since a Slice would cut their patterns.
             "slice_hoist_pass",
             "fc_elementwise_layernorm_fuse_pass",
             "cpu_expand_depthwise_fuse_pass",
             "cpu_gate_weights_pass",
             "cpu_winograd_pass",
             "cpu_float16_pass",
             "cpu_concat_split_pass",
             "cpu_layout_pass",
             "runtime_context_cache_pass",
         });
}

// Its kernels never saturate, may end in floats, and add a residual to the exact sum.
QuantizedForm CpuForm() {
  return {.before = "cpu_quantized_product_pass",
          .integer_bias = false,
          .adds_pairs_in_16_bits = false,
          .rounds_results = false,
          .fused = {{"Conv", "Add"}},
          .quantizes_layers_between_pairs = false};
}

}  // namespace

void AddCpuTarget(Registry& registry) {
  registry.AddPass(CpuBlockedProductPass());
  registry.AddPass(CpuConcatSplitPass());
  registry.AddPass(CpuExpandDepthwiseFusePass());
  registry.AddPass(CpuFloat16Pass());
  registry.AddPass(CpuGateWeightsPass());
  registry.AddPass(CpuIntegerProductPass());
  registry.AddPass(CpuLayoutPass());
  registry.AddPass(CpuQuantizedActivationPass());
  registry.AddPass(CpuQuantizedProductPass());
  registry.AddPass(CpuWinogradPass());
  registry.AddTarget(TargetDef("cpu")
                         .Passes(CpuList())
                         .With(CpuForm())
                         .Has(std::string(gqa::kOp))
                         .RunsOn([](const Job&) { return MakeCpuBackend(); })
                         .Host(""));
}

}  // namespace tenon
