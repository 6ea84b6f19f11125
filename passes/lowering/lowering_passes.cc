#include "passes/lowering/lowering_passes.h"

namespace tenon {

void AddLoweringPasses(PassRegistry& passes) {
  passes.Add(ConvElementwiseAddActFusePass());
  passes.Add(FcElementwiseAddActFusePass());
  passes.Add(RuntimeContextCachePass());
}

}  // namespace tenon
