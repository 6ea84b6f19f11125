#include "ops/fused/fused_ops.h"

namespace tenon {

void AddFusedOps(OpRegistry& ops) {
  AddAssume(ops);
  AddBlockedMatMul(ops);
  AddChannelShuffle(ops);
  AddEngine(ops);
  AddExpandedDepthwise(ops);
  AddFusedConv(ops);
  AddFullyConnected(ops);
  AddQuantizedActivations(ops);
  AddQuantizedProducts(ops);
  AddReorder(ops);
}

}  // namespace tenon
