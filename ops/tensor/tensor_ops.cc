#include "ops/tensor/tensor_ops.h"

#include "ops/tensor/families.h"

namespace tenon {

void AddTensorOps(OpRegistry& ops) {
  AddReshapingOps(ops);
  AddRearrangingOps(ops);
  AddSlicingOps(ops);
  AddIndexingOps(ops);
  AddSelectingOps(ops);
  AddGeneratingOps(ops);
}

}  // namespace tenon
