#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddTransformerPasses(PassRegistry& passes);

}  // namespace tenon
