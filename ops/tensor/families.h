// The parts of AddTensorOps, one per source file.
#pragma once

#include "ops/op_registry.h"

namespace tenon {

void AddReshapingOps(OpRegistry& ops);
void AddRearrangingOps(OpRegistry& ops);
void AddSlicingOps(OpRegistry& ops);
void AddIndexingOps(OpRegistry& ops);
void AddSelectingOps(OpRegistry& ops);
void AddGeneratingOps(OpRegistry& ops);

}  // namespace tenon
