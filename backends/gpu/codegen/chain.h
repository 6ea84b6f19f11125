// Nodes that become one kernel, at known sizes. A node on its own is a chain of one.
//
// Elements are pulled: asking for one of a result asks the recipes for those that it needs, down to
// the loads. At most one step, the *core*, decides for itself which thread has which element: a row
// reduction, or a tiled kernel. Each element that it gives is followed to its place in the result,
// and the result is pulled there.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/codegen/recipe.h"

namespace tenon::gpu {

// A result of a step, or without one an operand of the chain.
struct Origin {
  std::optional<size_t> step;
  size_t index = 0;

  bool operator==(const Origin& other) const = default;
};

struct Step {
  KernelRequest request;
  // By operand; meaningless for one that is left out.
  std::vector<Origin> operands;
  // Null for a tiled core.
  const Recipe* recipe;
};

struct Chain {
  // The operands and results of the whole.
  const KernelRequest& request;
  std::vector<Step> steps;
  // With a core, all but the first are further results of the core's.
  std::vector<Origin> results;
  std::optional<size_t> core;
};

Chain ChainOf(const KernelRequest& request, const Recipe& recipe);

// For a chain with no tiled core.
GeneratedKernel Generate(const Chain& chain);

// Disposes of an element of the core's first result. Throws Unimplemented unless the steps after
// the core make exactly one element of it.
void FinishElement(const Chain& chain, KernelWriter& writer, const Indices& at,
                   const std::string& value);

}  // namespace tenon::gpu
