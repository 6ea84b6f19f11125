#include "passes/precision/precision_passes.h"

namespace tenon {

void AddPrecisionPasses(PassRegistry& passes) { passes.Add(AutoMixedPrecisionPass()); }

}  // namespace tenon
