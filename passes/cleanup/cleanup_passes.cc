#include "passes/cleanup/cleanup_passes.h"

#include "passes/cleanup/passes.h"

namespace tenon {

void AddCleanupPasses(PassRegistry& passes) {
  passes.Add(ArithmeticChainPass());
  passes.Add(CastChainPass());
  passes.Add(ClipChainPass());
  passes.Add(CommonSubexpressionEliminationPass());
  passes.Add(ConstantBranchPass());
  passes.Add(ConstantFoldingPass());
  passes.Add(DeadCodeEliminationPass());
  passes.Add(IdentityOpCleanPass());
  passes.Add(InlineFunctionsPass());
  passes.Add(ShareWeightsPass());
  passes.Add(SimplifyWithBasicOpsPass());
}

}  // namespace tenon
