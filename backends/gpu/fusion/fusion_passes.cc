#include "backends/gpu/fusion/fusion_passes.h"

#include "support/errors.h"

namespace tenon {

void AddGpuFusionOps(OpRegistry&) {}
void AddGpuFusionPasses(PassRegistry&) {}

}  // namespace tenon
