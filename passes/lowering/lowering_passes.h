// Passes that prepare a graph for any of tenon's own backends. They do nothing for a target that
// tenon does not run.
#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddLoweringPasses(PassRegistry& passes);

PassDef ConvElementwiseAddActFusePass();
PassDef FcElementwiseAddActFusePass();
PassDef RuntimeContextCachePass();

}  // namespace tenon
