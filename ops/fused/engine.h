#pragma once

#include <string_view>

namespace tenon {

// A part of a graph that is handed to an engine whole. Its nested graph captures nothing.
inline constexpr std::string_view kEngineOp = "tenon.Engine";
inline constexpr std::string_view kEngineBody = "part";

}  // namespace tenon
