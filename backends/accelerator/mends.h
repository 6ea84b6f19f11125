#pragma once

#include <string_view>

#include "backends/accelerator/judge.h"

namespace tenon {

// The legalising pass that mends such a breach; empty if there is none.
std::string_view MendingPass(const Node& node, const Breach& breach);

}  // namespace tenon
