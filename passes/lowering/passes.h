// Passes that prepare a graph for any of tenon's own backends. They do nothing for a target that
// tenon does not run.
#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef ConvElementwiseAddActFusePass();
PassDef FcElementwiseAddActFusePass();
PassDef RuntimeContextCachePass();

}  // namespace tenon
