// The sizes and counts of a node that limits refer to.
#pragma once

#include <optional>
#include <string_view>

#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon::accelerator {

// For a limit on whole numbers: each number that it bounds. One that is not known is unknown.
Dims Measure(const Limit& limit, const Node& node);

// For messages: "kernel size".
std::string_view NameOfMeasure(Aspect aspect);

// The elements of an integer operand, as far as they are known; empty if not even their count is.
std::optional<Dims> KnownElements(const Value& value);

}  // namespace tenon::accelerator
