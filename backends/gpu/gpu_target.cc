#include "backends/gpu/gpu_target.h"

#include "analysis/job.h"
#include "backends/gpu/cuda/cuda_device.h"
#include "backends/gpu/fusion/fusion_passes.h"
#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/gpu_passes.h"
#include "backends/gpu/opencl/opencl_device.h"
#include "ops/contrib/group_query_attention.h"
#include "pass_builder/lists.h"
#include "passes/quantize/form.h"

namespace tenon {
namespace {

PassList GpuList() {
  using lists::Cleanup, lists::Passes, lists::Recognition, lists::Simplification;
  return lists::Inlining() + Passes({"gpu_blocked_product_pass"}) + lists::ContribLowering() +
         Cleanup() + Recognition() +
         Passes({"multihead_matmul_fuse_pass", "embedding_eltwise_layernorm_fuse_pass"}) +
         Simplification() + Passes({"fc_gru_fuse_pass", "fc_lstm_fuse_pass"}) + Cleanup() +
         Passes({
             "skip_layernorm_fuse_pass",
             "conv_elementwise_add_act_fuse_pass",
             // Again, for weights that have been folded or quantised since.
             "gpu_blocked_product_pass",
             "fc_elementwise_add_act_fuse_pass",
             "gpu_partition_pass",
             "gpu_layout_pass",
             "gpu_row_fuse_pass",
             "gpu_epilogue_fuse_pass",
             "gpu_pointwise_fuse_pass",
             "runtime_context_cache_pass",
         });
}

// Mixed precision comes just before the partition: the fusions above it match float32, and those
// below it swallow its Casts.
TargetDef GpuTarget(const std::string& name, const GpuOpener& open) {
  return TargetDef(name)
      .Passes(GpuList())
      .PrecisionBefore("gpu_partition_pass")
      .With(QuantizedForm{.before = "conv_elementwise_add_act_fuse_pass",
                          .integer_bias = false,
                          .adds_pairs_in_16_bits = false,
                          .between_layers = {},
                          .rounds_results = false,
                          .quantizes_layers_between_pairs = false})
      .Has(std::string(gqa::kOp))
      .Stage("ir_params_sync_among_devices_pass")
      .RunsOn([=](const Job& job) {
        return MakeGpuBackend(name, open,
                              {job.settings.device, job.settings.debug_dir, job.environment.logger,
                               job.settings.precision == "tf32"});
      });
}

}  // namespace

void AddGpuTargets(Registry& registry) {
  AddGpuFusion(registry);
  registry.AddPass(GpuBlockedProductPass());
  registry.AddPass(GpuPartitionPass());
  registry.AddPass(GpuLayoutPass());
  registry.AddPass(GpuLibraryPass());
  registry.AddTarget(GpuTarget("cuda", OpenCudaDevice));
  registry.AddTarget(GpuTarget("opencl", OpenOpenClDevice));
}

}  // namespace tenon
