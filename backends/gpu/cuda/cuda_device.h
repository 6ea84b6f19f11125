#pragma once

#include <memory>
#include "backends/gpu/device/gpu_device.h"

namespace tenon {

// Throws Unavailable, and says what is missing.
std::shared_ptr<GpuDevice> OpenCudaDevice(const GpuOptions& options);

}  // namespace tenon
