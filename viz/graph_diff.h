#pragma once

#include <string>
#include <string_view>

namespace tenon {

// Compares two printed graphs; empty if they are the same. The first line is a summary. Then come
// the rows of LineDiff, each led by its line's number in `before` and in `after`.
std::string GraphDiff(std::string_view before, std::string_view after);

}  // namespace tenon
