// Edits that take nodes and outputs away. Each throws an Error if it does not apply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "verify/reduce/test_case.h"

namespace tenon::reduce {

// What the remaining nodes read in place of a removed node's result.
enum class StandIn : std::uint8_t {
  // A new input; or a constant, if the type tells the value.
  kInput,
  // The nearest value upstream that has the type, or else the element type.
  kUpstream,
  // The value that it has when the model runs.
  kConstant,
};

// Nodes are given by their places in AllNodes. A node of the main graph that loses its last reader
// becomes an output.
TestCase RemoveNodes(const TestCase& original, std::span<const size_t> places, StandIn stand_in,
                     const ModelRunner& runner);

// Puts a nested graph in the place of the main graph's node that holds it: a branch, or a loop's
// first round. For the call of a function, it is the function's body.
TestCase InlineBody(const TestCase& original, size_t place, size_t body, const ModelRunner& runner);

TestCase RemoveOutput(const TestCase& original, size_t index);

// Removes doc strings and metadata.
TestCase RemoveNotes(const TestCase& original);

}  // namespace tenon::reduce
