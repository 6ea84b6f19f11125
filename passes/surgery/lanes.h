// Along which axes a node treats each position on its own, so that a batch may lie there.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon::surgery {

// One index of a node's loop nest that it neither sums over nor moves along, as `b` and `i` are in
// y[b, i] = sum_k x[b, k] w[k, i]. Axes count from the end, as broadcasting aligns them.
struct Lane {
  // The tensor has no such axis: all positions share the whole of it.
  static constexpr int64_t kShared = 0;

  Ints operands;
  Ints results;
  // An operand may have size 1 on the axis, or too few axes to have it.
  bool broadcasts = false;
  // The node joins, repeats or cuts along the axis, so only whole runs of samples stay apart.
  bool rearranges = false;
};

// In the order of the result's axes. Empty for an operator that has none, or is not known here.
std::vector<Lane> LanesOf(const Node& node);

// Whether the node works out a statistic along its other axes, as ReduceMean and Softmax do.
bool Aggregates(const Node& node);

}  // namespace tenon::surgery
