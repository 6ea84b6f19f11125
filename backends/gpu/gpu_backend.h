#pragma once

#include <functional>
#include <memory>
#include <string>

#include "backends/gpu/device/gpu_device.h"

namespace tenon {

using GpuOpener = std::function<std::shared_ptr<GpuDevice>(const GpuOptions&)>;

// The device is opened when it is first needed, so nodes can be judged without one.
std::shared_ptr<const Backend> MakeGpuBackend(std::string name, GpuOpener open, GpuOptions options);

// For passes. Every GPU supports the same nodes, so it needs no device.
std::shared_ptr<const Backend> GpuJudge();

}  // namespace tenon
