#include "ops/fused/fused_ops.h"

namespace tenon {

void AddFusedOps(OpRegistry& /*ops*/) {}

}  // namespace tenon
