// Text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/printable.h"

namespace tenon {

using Rows = std::vector<std::vector<std::string>>;

// Aligned columns of Printable cells. `alignment` has an 'l' or an 'r' for each.
std::string Table(const Rows& rows, std::string_view alignment);

}  // namespace tenon
