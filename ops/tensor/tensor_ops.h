#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddTensorOps(OpRegistry& ops);

}  // namespace tenon
