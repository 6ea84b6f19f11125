// The sizes and counts of a node that limits refer to.
#pragma once

#include <optional>
#include <string_view>

#include "formats/profile/profile.h"
#include "ir/graph.h"

namespace tenon::accelerator {

// For a limit on whole numbers: each number that it bounds. One that is not known is unknown.
Dims Measure(const Limit& limit, const Node& node);

// Whether a limit on whole numbers holds for `number`.
bool Allows(const Limit& limit, int64_t number);

// The axis of operand 0 that holds a node's channels, and that of its result. A rank must be known.
int64_t ChannelAxis(const Node& node);
int64_t OutputChannelAxis(const Node& node);
// The axis of a product's second factor that runs along its result's channels.
int64_t OutputAxisOfWeights(const Node& product);

// For messages: "kernel size".
std::string_view NameOfMeasure(Aspect aspect);

// The elements of an integer operand, as far as they are known; empty if not even their count is.
std::optional<Dims> KnownElements(const Value& value);

}  // namespace tenon::accelerator
