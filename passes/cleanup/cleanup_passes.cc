#include "passes/cleanup/cleanup_passes.h"

namespace tenon {

void AddCleanupPasses(PassRegistry& /*passes*/) {}

}  // namespace tenon
