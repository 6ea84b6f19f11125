#pragma once

#include "ops/op_registry.h"
#include "pass_manager/pass_registry.h"

namespace tenon {

void AddGpuFusionOps(OpRegistry& ops);
void AddGpuFusionPasses(PassRegistry& passes);

}  // namespace tenon
