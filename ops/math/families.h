// Each is defined in the file of its name.
#pragma once

#include "ops/op_registry.h"

namespace tenon::math {

void AddElementwiseOps(OpRegistry& ops);
void AddActivationOps(OpRegistry& ops);
void AddCastOps(OpRegistry& ops);
void AddReduceOps(OpRegistry& ops);
void AddAxisOps(OpRegistry& ops);
void AddMatrixOps(OpRegistry& ops);
void AddEinsumOp(OpRegistry& ops);
void AddQuantizeOps(OpRegistry& ops);
void AddLossOps(OpRegistry& ops);
void AddRandomOps(OpRegistry& ops);
void AddSignalOps(OpRegistry& ops);
void AddTfIdfOp(OpRegistry& ops);

}  // namespace tenon::math
