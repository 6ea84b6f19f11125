#include "backends/gpu/cuda/cuda_device.h"

#include "support/errors.h"

namespace tenon {

std::shared_ptr<GpuDevice> OpenCudaDevice(const GpuOptions&) {
  throw Unimplemented("not built yet");
}

}  // namespace tenon
