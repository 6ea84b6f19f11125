#pragma once

#include <memory>
#include "backends/gpu/device/gpu_device.h"

namespace tenon {

// Throws Unavailable, and says what is missing.
std::shared_ptr<GpuDevice> OpenOpenClDevice(const GpuOptions& options);

}  // namespace tenon
