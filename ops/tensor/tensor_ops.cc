#include "ops/tensor/tensor_ops.h"

namespace tenon {

void AddTensorOps(OpRegistry& /*ops*/) {}

}  // namespace tenon
