#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddMathOps(OpRegistry& ops);

}  // namespace tenon
