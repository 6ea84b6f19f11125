#pragma once

#include <string>

#include "backends/gpu/device/kernel_source.h"

namespace tenon {

// The function's name and a hash of its text and its grid. Launches with one symbol are the same.
std::string SymbolOf(const KernelSource& source);

}  // namespace tenon
