#include "ops/fused/fused_ops.h"

namespace tenon {

void AddFusedOps(OpRegistry& ops) {
  AddChannelShuffle(ops);
  AddFusedConv(ops);
  AddFullyConnected(ops);
  AddReorder(ops);
}

}  // namespace tenon
