#include "backends/accelerator/legalize/legalizing_passes.h"

#include "support/errors.h"

namespace tenon {

void AddLegalizingPasses(PassRegistry&, const Accelerator&) {}

}  // namespace tenon
