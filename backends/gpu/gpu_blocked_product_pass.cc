#include "backends/gpu/gpu_passes.h"
#include "passes/lowering/blocked_product_rules.h"

namespace tenon {

PassDef GpuBlockedProductPass() {
  return PassDef(
             "gpu_blocked_product_pass",
             "Packs weights of 2, 4 or 8 bits, which have a scale for each block, for the GPU's "
             "kernels.")
      .Example("MatMul(x, DequantizeLinear<block_size = 32>(w, scales))",
               "tenon.BlockedMatMul(x, w', , , scales')")
      .Applies([](const Options&) {
        return BlockedProductRules([](const Target& target) { return target.runs; });
      });
}

}  // namespace tenon
