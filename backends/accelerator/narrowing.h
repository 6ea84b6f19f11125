// Where a chip's narrow float type costs more than rounding. Below its smallest normal number it
// loses digits, which a logarithm, a root or a divisor magnifies. Above 2048, float16 skips whole
// numbers, which a Cast to an integer shows.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/accelerator/judge.h"

namespace tenon::accelerator {

// What the node relies on if it computes in `chip`, and `ranges` does not prove.
std::vector<Assumption> NarrowingAssumptions(DType chip, const Node& node, const Ranges& ranges);

// A value that, on the calibration data, would lose digits that a node needs.
struct Loss {
  const Value* value;
  bool underflows;
  std::string reason;
};

std::optional<Loss> FindLoss(DType chip, const Node& node, const Ranges& ranges);

// The nodes that make such values, with the reason why each must keep its own float type.
std::unordered_map<const Node*, std::string> SourcesOfLosses(DType chip, const Graph& graph,
                                                             const Ranges& ranges);

// Whether it is proved to lie in [0, 1] and may reach 1, so that it may round to 0 throughout.
bool IsProbability(const Value& value, const Ranges& ranges);

}  // namespace tenon::accelerator
