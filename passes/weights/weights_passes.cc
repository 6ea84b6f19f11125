#include "passes/weights/weights_passes.h"

#include "passes/weights/passes.h"

namespace tenon {

void AddWeightPasses(PassRegistry& passes) {
  passes.Add(ConvAffineFusePass());
  passes.Add(ConvBnFusePass());
  passes.Add(FcFusePass());
  passes.Add(MatmulAffineFusePass());
  passes.Add(PadFusePass());
}

}  // namespace tenon
