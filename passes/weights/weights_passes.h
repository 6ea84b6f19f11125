#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddWeightPasses(PassRegistry& passes);

}  // namespace tenon
