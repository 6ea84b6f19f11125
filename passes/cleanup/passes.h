// The passes of this family, and the rules that two of them share.
#pragma once

#include "pass_manager/pass.h"

namespace tenon {

PassDef ArithmeticChainPass();
PassDef CastChainPass();
PassDef ClipChainPass();
PassDef CommonSubexpressionEliminationPass();
PassDef ConstantBranchPass();
PassDef ConstantFoldingPass();
PassDef DeadCodeEliminationPass();
PassDef IdentityOpCleanPass();
PassDef InlineFunctionsPass();
PassDef ShareWeightsPass();
PassDef SimplifyWithBasicOpsPass();

namespace cleanup {

Rule DropIdentity();
Rule DropDropout();

}  // namespace cleanup
}  // namespace tenon
