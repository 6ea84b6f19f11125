// How each kind of operator is written in another layout.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "pass_manager/pass.h"
#include "passes/movement/axis_map.h"

namespace tenon::movement {

struct Relayout {
  // The first `operands` operands take the new layout. The others stay as they are.
  size_t operands = 1;
  // They are broadcast against one another.
  bool broadcasts = false;
  // The old axes that the results lack.
  Ints dropped_axes = {};
  // Nodes that the new form has beyond one.
  int64_t extra_nodes = 0;
  // Transposes of the operand that a runtime then makes by itself; negative if it is spared some.
  int64_t hidden_transposes = 0;
  // Builds the results from the node's operands, of which the first have been converted.
  std::function<Values(Rewriter&, Values)> build = {};
};

// Empty if `node` depends on the layout in a way that `map` disturbs.
std::optional<Relayout> RelayoutOf(const Node& node, const AxisMap& map,
                                   const PassContext& context);

}  // namespace tenon::movement
