#pragma once

#include "formats/profile/profile.h"
#include "passes/quantize/form.h"

namespace tenon {

// What the profile's `quantized` says. Without that, the form that GPUs' compilers fuse: symmetric
// int8 at the inputs of layers, with float biases.
QuantizedForm QuantizedFormOf(const Profile& profile);

}  // namespace tenon
