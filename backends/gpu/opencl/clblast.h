// Matrix products on CLBlast, which is loaded at run time.
#pragma once

#include <memory>
#include <optional>

#include "backends/gpu/device/gpu_device.h"
#include "backends/gpu/opencl/context.h"

namespace tenon::opencl {

// Empty unless the node is a float32 product that CLBlast can do, and should. Throws Unavailable if
// it should but is not installed.
std::optional<Kernel> ClBlastProduct(const KernelRequest& request, GpuDevice& device,
                                     std::shared_ptr<const Context> context);

}  // namespace tenon::opencl
