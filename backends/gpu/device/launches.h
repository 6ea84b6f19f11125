#pragma once

#include "backends/gpu/device/gpu_device.h"

namespace tenon {

// The kernel that queues `generated`'s functions in order. Their packed operands and tables are
// uploaded now.
Kernel Launching(GeneratedKernel generated, const KernelRequest& request, GpuDevice& device);

}  // namespace tenon
