#include "passes/movement/movement_passes.h"

namespace tenon {

void AddMovementPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
