// Results that run to many lines.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/progress.h"

namespace tenon::cli {

std::vector<std::string> Lines(const std::string& text);

// The title, then the lines indented: a long list is cut short without --verbose. Empty if there
// are no lines.
std::string Section(const Arguments& arguments, const std::string& title,
                    const std::vector<std::string>& lines);

// Prints part of a result at once, unless the result is JSON.
void Stream(const Arguments& arguments, Progress& progress, const std::string& text);

}  // namespace tenon::cli
