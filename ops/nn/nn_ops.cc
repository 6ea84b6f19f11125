#include "ops/nn/nn_ops.h"

namespace tenon {

void AddNnOps(OpRegistry& /*ops*/) {}

}  // namespace tenon
