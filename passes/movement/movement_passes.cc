#include "passes/movement/movement_passes.h"

#include "passes/movement/passes.h"

namespace tenon {

void AddMovementPasses(PassRegistry& passes) {
  passes.Add(movement::ImpossibleBranchPass());
  passes.Add(movement::MatmulScalePass());
  passes.Add(movement::ReductionFusePass());
  passes.Add(movement::ReshapeChainPass());
  passes.Add(movement::ReshapeSinkPass());
  passes.Add(movement::ScatterChainPass());
  passes.Add(movement::ShapeArithmeticPass());
  passes.Add(movement::SiblingSlicesPass());
  passes.Add(movement::SliceConcatChainPass());
  passes.Add(movement::TransposeSinkPass());
}

}  // namespace tenon
