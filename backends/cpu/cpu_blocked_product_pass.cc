#include "backends/cpu/cpu_passes.h"
#include "passes/lowering/blocked_product_rules.h"

namespace tenon {

PassDef CpuBlockedProductPass() {
  return PassDef(
             "cpu_blocked_product_pass",
             "Packs weights of 2, 4 or 8 bits, which have a scale for each block, for the CPU's "
             "kernel.")
      .Example("MatMul(x, DequantizeLinear<block_size = 32>(w, scales))",
               "tenon.BlockedMatMul(x, w', , , scales')")
      .Applies([](const Options&) {
        return BlockedProductRules([](const Target& target) { return target.name == "cpu"; });
      });
}

}  // namespace tenon
