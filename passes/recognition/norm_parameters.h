#pragma once

#include <string>

#include "rewrite/rule.h"

namespace tenon::recognition {

// Adds the rules that take into a normalisation what surrounds it: the Casts to and from float32, a
// scale where it has only ones, and a bias where it has none. `op` is LayerNormalization,
// RMSNormalization or GroupNormalization.
Rules WithParameterRules(Rules rules, const std::string& op);

}  // namespace tenon::recognition
