#include "ops/control/control_ops.h"

namespace tenon {

void AddControlOps(OpRegistry& /*ops*/) {}

}  // namespace tenon
