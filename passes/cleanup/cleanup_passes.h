#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddCleanupPasses(PassRegistry& passes);

}  // namespace tenon
