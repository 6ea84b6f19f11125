#include "pass_builder/lists.h"

namespace tenon::lists {

// Mixed precision belongs just before the partition: the fusions above it match float32, and those
// below it swallow its Casts.
List GpuList() {
  return Passes({"simplify_with_basic_ops_pass", "inline_functions_pass"}) + Cleanup() +
         Recognition() +
         Passes({"multihead_matmul_fuse_pass", "embedding_eltwise_layernorm_fuse_pass"}) +
         Simplification() + Passes({"fc_gru_fuse_pass", "fc_lstm_fuse_pass"}) + Cleanup() +
         Passes({
             "skip_layernorm_fuse_pass",
             "conv_elementwise_add_act_fuse_pass",
             "fc_elementwise_add_act_fuse_pass",
             "gpu_partition_pass",
             "gpu_layout_pass",
             "gpu_row_fuse_pass",
             "gpu_epilogue_fuse_pass",
             "gpu_pointwise_fuse_pass",
             "runtime_context_cache_pass",
         });
}

}  // namespace tenon::lists
