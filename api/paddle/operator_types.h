#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "support/logger.h"

namespace paddle_infer {

// The operators that do the work of Paddle's operators of these types, sorted. A type that has none
// is left out, with a warning.
std::vector<std::string> OperatorsOfTypes(const std::unordered_set<std::string>& types,
                                          const tenon::Logger& logger);

}  // namespace paddle_infer
