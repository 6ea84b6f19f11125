#include "backends/gpu/opencl/opencl_device.h"

#include "support/errors.h"

namespace tenon {

std::shared_ptr<GpuDevice> OpenOpenClDevice(const GpuOptions&) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
