#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/backend.h"

namespace tenon {

// From a node's operands, of which those left out are undefined, to new tensors for its results.
using SelfSizingKernel = std::function<std::vector<Tensor>(std::span<const Tensor> operands)>;

// A backend on the host that also runs nodes whose results' sizes depend on data, such as NonZero.
// Such a node runs between two plans, on operands that its type rule has accepted.
class SelfSizingBackend : public Backend {
 public:
  // For a supported node whose convention is all plain. Empty if the evaluator is to run it.
  virtual SelfSizingKernel MakeSelfSizingKernel(const Node& node, int threads) const = 0;
};

}  // namespace tenon
