#pragma once

#include "pass_manager/pass_registry.h"

namespace tenon {

void AddRecognitionPasses(PassRegistry& passes);

}  // namespace tenon
