// The kernel of a tenon.Region.
#pragma once

#include <memory>
#include <optional>

#include "backends/gpu/codegen/generator_table.h"

namespace tenon::gpu {

// A region may start with a node of `cores` that takes an epilogue.
GeneratorDef RegionGenerator(GeneratorTable cores);

// A region that starts with a tiled operator, cut in two, so that a library can run the first.
struct SplitRegion {
  // Its operands are the region's first ones, in the same positions. Its node is not the model's,
  // so weights must be cached through the region's request.
  std::shared_ptr<const KernelRequest> core;
  // The other steps. They read the core's result from the first `scratch_bytes` of the scratch.
  GeneratedKernel rest;
};

// Empty for any other node.
std::optional<SplitRegion> SplitAtCore(const KernelRequest& request, const GeneratorTable& table);

}  // namespace tenon::gpu
