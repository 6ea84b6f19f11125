#pragma once

#include "ir/graph.h"

namespace tenon::cpu {

// The layout in which this processor works fastest on an image of this type.
Layout ImageLayout(const Type& type);

}  // namespace tenon::cpu
