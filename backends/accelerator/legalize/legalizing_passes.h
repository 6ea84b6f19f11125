#pragma once

#include "backends/accelerator/accelerator.h"

namespace tenon {

std::vector<PassDef> LegalizingPasses();

}  // namespace tenon
