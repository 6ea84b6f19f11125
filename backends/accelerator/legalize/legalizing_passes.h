#pragma once

#include <string_view>

#include "backends/accelerator/accelerator.h"
#include "backends/accelerator/judge.h"

namespace tenon {

std::vector<PassDef> LegalizingPasses();

// The pass that legalises such a breach; empty if there is none. It may still refuse the node, by a
// condition of its own.
std::string_view LegalizingPassFor(const Node& node, const Breach& breach);

}  // namespace tenon
