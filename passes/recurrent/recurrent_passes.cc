#include "passes/recurrent/recurrent_passes.h"

#include "passes/recurrent/passes.h"

namespace tenon {

void AddRecurrentPasses(PassRegistry& passes) {
  passes.Add(AttentionLstmFusePass());
  passes.Add(FcGruFusePass());
  passes.Add(FcLstmFusePass());
}

}  // namespace tenon
