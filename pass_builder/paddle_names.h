// The names in Paddle's default lists that are not the name of a pass here.
#pragma once

#include <optional>
#include <string_view>

namespace tenon {

// The IR pass that does the job of Paddle's `name`: empty if there is none, or none is needed.
// Nothing if the name is not Paddle's.
std::optional<std::string_view> PassForPaddles(std::string_view name);

// Whether `name` is a stage of Paddle's that has nothing to do here.
bool IsPaddlesIdleStage(std::string_view name);

}  // namespace tenon
