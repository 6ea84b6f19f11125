#pragma once

#include "backends/accelerator/accelerator.h"

namespace tenon {

void AddLegalizingPasses(PassRegistry& passes, const Accelerator& accelerator);

}  // namespace tenon
