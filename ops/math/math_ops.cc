#include "ops/math/math_ops.h"

namespace tenon {

void AddMathOps(OpRegistry& /*ops*/) {}

}  // namespace tenon
