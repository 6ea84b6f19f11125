// Paddle's parameter files. Each tensor's bytes are copied once, into aligned memory.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/paddle/program.h"

namespace tenon::paddle {

using Weights = std::map<std::string, Tensor>;

// From the bytes of a combined file. Errors name the variable and its layer.
Weights ReadCombinedWeights(const Program& program, std::string_view bytes);

// From a folder with a file for each variable. Unless they are `needed`, files may be missing.
Weights ReadSeparateWeights(const Program& program, const std::string& folder, bool needed);

// For messages: "the weight 'w' of conv2d 'y'".
std::string DescribeWeight(const Program& program, const std::string& name);

}  // namespace tenon::paddle
