// NumPy's `.npz` archives: arrays by name. Errors name the file and the array.
#pragma once

#include <string>

#include "eval/runner.h"

namespace tenon {

// Compressed or not.
NamedTensors ReadNpz(const std::string& path);

// Writes the whole file or nothing. The same arrays give the same bytes.
void WriteNpz(const std::string& path, const NamedTensors& arrays);

}  // namespace tenon
