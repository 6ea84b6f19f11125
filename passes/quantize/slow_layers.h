// Finds the layers that static int8 would slow.
#pragma once

#include <functional>

#include "passes/quantize/placement.h"
#include "passes/quantize/quantizer.h"

namespace tenon::quantize {

// Refuses them as "faster". `place` gives the placement of the layers that are left.
void KeepSlowLayers(Quantizer& quantizer, const Target& target, const Statistics& statistics,
                    const std::function<Placement()>& place);

}  // namespace tenon::quantize
