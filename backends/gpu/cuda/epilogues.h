// Generated kernels that finish what a library has begun.
#pragma once

#include "backends/gpu/codegen/region_kernel.h"
#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/device/gpu_device.h"
#include "ops/fused/activation.h"

namespace tenon::cuda {

// Applies `activation` to the first result, in place. `device` outlives the candidate.
Candidate ThenActivate(Candidate candidate, const Activation& activation, GpuDevice& device);

// Makes a candidate for a region of one for its core.
Candidate ThenFinishRegion(Candidate candidate, const gpu::SplitRegion& split, GpuDevice& device);

}  // namespace tenon::cuda
