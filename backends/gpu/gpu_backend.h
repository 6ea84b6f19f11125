#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>
#include "backends/gpu/device/gpu_device.h"
#include "pass_manager/pass_registry.h"

namespace tenon {

using GpuOpener = std::function<std::shared_ptr<GpuDevice>(const GpuOptions&)>;

// The device is opened when it is first needed, so nodes can be judged without one.
std::shared_ptr<const Backend> MakeGpuBackend(std::string name, GpuOpener open, GpuOptions options);

// For passes. Every GPU supports the same nodes, so it needs no device.
std::shared_ptr<const Backend> GpuJudge();

// `host_nodes` are the source names of the nodes that must stay on the host.
void AddGpuPasses(PassRegistry& passes, const std::vector<std::string>& host_nodes);

}  // namespace tenon
