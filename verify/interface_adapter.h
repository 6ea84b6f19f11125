// Lets two models be compared whose inputs and outputs differ in width or in order.
#pragma once

#include "verify/oracle.h"

namespace tenon {

// The inputs, in the graph's own float and integer types.
NamedTensors ConvertedFor(const Graph& graph, NamedTensors inputs);

// Runs B as though it had A's interface: it converts float and integer types, and orders the
// outputs. Both graphs must outlive the result. Throws NotFound if B lacks one of A's outputs.
Oracle::Candidate WithInterfaceOf(const Graph& a, const Graph& b, Oracle::Candidate run_b);

}  // namespace tenon
