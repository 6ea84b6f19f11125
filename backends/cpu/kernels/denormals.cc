// Many processors take over a hundred cycles for a multiplication that meets a denormal number. A
// product multiplies each element hundreds of times, so its kernel takes such numbers for zero:
// that changes a factor or a sum by less than 1.2e-38. All other kernels touch an element only a
// few times, and keep them, since a comparison, a logarithm or a division would magnify the change.

#include <llvm/ADT/ScopeExit.h>

#include <string>
#include <string_view>
#include <utility>

#include "backends/cpu/kernels/float_mode.h"
#include "backends/cpu/kernels/kernel_table.h"
#include "ops/contrib/group_query_attention.h"
#include "ops/fused/blocked_matmul.h"
#include "ops/transformer/attention.h"

namespace tenon::cpu {
namespace {

// Helpers take the mode of the thread that they help.
Kernel Flushing(Kernel kernel) {
  if (!kernel.bind) return kernel;
  kernel.bind = [bind = std::move(kernel.bind)](const Buffers& buffers) -> Launch {
    return [launch = bind(buffers)] {
      const FloatMode mode = FloatMode::Current();
      const llvm::scope_exit restore([&] { mode.Set(); });
      mode.FlushingDenormals().Set();
      launch();
    };
  };
  return kernel;
}

}  // namespace

void FlushDenormalsInProducts(KernelTable& table) {
  const std::string_view products[] = {"Conv",
                                       "ConvTranspose",
                                       "Gemm",
                                       "GRU",
                                       "LSTM",
                                       "MatMul",
                                       "tenon.AdditiveScores",
                                       "tenon.AttentionPool",
                                       "tenon.ExpandedDepthwise",
                                       "tenon.Float16Conv",
                                       "tenon.FullyConnected",
                                       "tenon.FusedConv",
                                       kMultiHeadAttention,
                                       blocked_matmul::kOp,
                                       gqa::kOp};
  for (const std::string_view op : products) {
    KernelDef& def = table.at(std::string(op));
    def.make = [make = std::move(def.make)](const KernelRequest& request) {
      return Flushing(make(request));
    };
  }
}

}  // namespace tenon::cpu
