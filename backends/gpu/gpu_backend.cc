#include "backends/gpu/gpu_backend.h"

#include "support/errors.h"

namespace tenon {

std::shared_ptr<const Backend> MakeGpuBackend(
    std::string, std::function<std::shared_ptr<GpuDevice>(const GpuOptions&)>, GpuOptions) {
  throw Unimplemented("not built yet");
}
void AddGpuPasses(PassRegistry&, const std::vector<std::string>&) {}

}  // namespace tenon
