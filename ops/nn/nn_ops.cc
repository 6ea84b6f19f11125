#include "ops/nn/nn_ops.h"

#include "ops/nn/definitions.h"

namespace tenon {

void AddNnOps(OpRegistry& ops) {
  nn::AddAttentionOps(ops);
  nn::AddConvOps(ops);
  nn::AddNormOps(ops);
  nn::AddPoolOps(ops);
  nn::AddRecurrentOps(ops);
  nn::AddSamplingOps(ops);
}

}  // namespace tenon
