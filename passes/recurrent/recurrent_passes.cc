#include "passes/recurrent/recurrent_passes.h"

namespace tenon {

void AddRecurrentPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
