#include "ops/nn/nn_ops.h"

#include "ops/nn/definitions.h"

namespace tenon {

void AddNnOps(OpRegistry& ops) {
  nn::AddConvOps(ops);
  nn::AddNormOps(ops);
  nn::AddPoolOps(ops);
}

}  // namespace tenon
