#pragma once

#include <string>
#include <string_view>

namespace tenon {

// The lines that differ, led by "- " or "+ ", with two lines of context; empty if there are none.
std::string LineDiff(std::string_view before, std::string_view after);

}  // namespace tenon
