// How the operands and results of Loop and Scan line up with their bodies'. Each function throws
// InvalidArgument for a node whose body does not match it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tenon {

// Operands: trip count, condition, carried...     Results:      carried..., stacked...
// Body inputs: iteration, condition, carried...   Body outputs: condition, carried..., stacked...
struct LoopForm {
  size_t carried;
  size_t stacked;
};

LoopForm FormOfLoop(const Node& loop);

// The SequenceInsert by which a Loop's body adds one tensor to the end of carried value `index`,
// if that is how the next value comes from the last; else null.
const Node* AppendOf(const Graph& body, size_t index);

// Operands and body inputs: carried..., scanned...
// Results and body outputs: carried..., stacked...
struct ScanForm {
  struct Axis {
    int64_t axis;  // As written, so it may be negative.
    bool reversed;
  };
  size_t carried;
  std::vector<Axis> scanned;
  std::vector<Axis> stacked;
};

ScanForm FormOfScan(const Node& scan);

// Throws InvalidArgument unless `body` has these numbers of inputs and outputs.
void CheckBodyArity(const Graph& body, size_t inputs, size_t outputs);

}  // namespace tenon
