// Generated kernels that finish what a library has begun, or prepare for it.
#pragma once

#include <string>

#include "backends/gpu/codegen/region_kernel.h"
#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/device/gpu_device.h"
#include "ops/fused/activation.h"

namespace tenon::cuda {

// Each runs a generated kernel on the same buffers as the candidate, after it or before it. `name`
// says what that kernel does.
Candidate FollowedBy(Candidate candidate, const std::string& name, const KernelMaker& helper);
Candidate PrecededBy(Candidate candidate, const std::string& name, const KernelMaker& helper);

// Applies `activation` to the first result, in place. `device` outlives the candidate.
Candidate ThenActivate(Candidate candidate, const Activation& activation, GpuDevice& device);

// Makes a candidate for a region of one for its core.
Candidate ThenFinishRegion(Candidate candidate, const gpu::SplitRegion& split, GpuDevice& device);

}  // namespace tenon::cuda
