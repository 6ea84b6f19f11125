#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddFusedOps(OpRegistry& ops);

}  // namespace tenon
