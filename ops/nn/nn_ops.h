#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddNnOps(OpRegistry& ops);

}  // namespace tenon
