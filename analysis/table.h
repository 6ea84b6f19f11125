// Text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

using Rows = std::vector<std::vector<std::string>>;

// Aligned columns of Printable cells. `alignment` has an 'l' or an 'r' for each.
std::string Table(const Rows& rows, std::string_view alignment);

// Any bytes as one line of valid UTF-8, with control characters spelt out as "\x1B".
std::string Printable(std::string_view text);

}  // namespace tenon
