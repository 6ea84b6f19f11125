#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddRecurrentPasses(PassRegistry& passes);

}  // namespace tenon
