#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

PassDef AutoMixedPrecisionPass();

void AddPrecisionPasses(PassRegistry& passes);

}  // namespace tenon
