#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddPrecisionPasses(PassRegistry& passes);

}  // namespace tenon
