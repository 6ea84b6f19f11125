#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddControlOps(OpRegistry& ops);

}  // namespace tenon
