#include "passes/weights/weights_passes.h"

namespace tenon {

void AddWeightPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
