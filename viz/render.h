#pragma once

#include <string>

namespace tenon {

// Lays DOT text out with Graphviz, as "svg" or "png"; "dot" returns it as it is. Throws
// InvalidArgument for another format, and External if Graphviz fails.
std::string Render(const std::string& dot, const std::string& format);

}  // namespace tenon
