#pragma once

#include <string>

#include "pass_manager/pass.h"

namespace tenon {

// "<engine>_subgraph_pass". A node is judged by the built-in profile of that name if there is one,
// and otherwise by the engine. `shapes_prefix` starts the names of the provider's options for
// ranges of sizes, if it has them.
PassDef SubgraphPass(const std::string& engine, const std::string& shapes_prefix = "");

}  // namespace tenon
