#include "ops/math/math_ops.h"

#include "ops/math/families.h"

namespace tenon {

void AddMathOps(OpRegistry& ops) {
  math::AddElementwiseOps(ops);
  math::AddActivationOps(ops);
  math::AddCastOps(ops);
  math::AddReduceOps(ops);
  math::AddAxisOps(ops);
  math::AddMatrixOps(ops);
  math::AddEinsumOp(ops);
  math::AddQuantizeOps(ops);
  math::AddLossOps(ops);
  math::AddRandomOps(ops);
  math::AddSignalOps(ops);
  math::AddTfIdfOp(ops);
}

}  // namespace tenon
