#pragma once

#include <string_view>

#include "backends/accelerator/judge.h"

namespace tenon {

// The legalising pass that mends such a breach; empty if there is none. It may still refuse the
// node, by a condition of its own.
std::string_view MendingPass(const Node& node, const Breach& breach);

}  // namespace tenon
