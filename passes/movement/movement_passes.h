#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddMovementPasses(PassRegistry& passes);

}  // namespace tenon
