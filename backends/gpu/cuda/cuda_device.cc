#include "backends/gpu/cuda/cuda_device.h"

#include <cstdlib>
#include <string_view>

#include "backends/gpu/cuda/chooser.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/cuda/functions.h"
#include "backends/gpu/cuda/stream.h"

namespace tenon {
namespace {

// Timing may choose differently on the next machine, and so round differently.
bool LibrariesAreOff() {
  const char* const setting = std::getenv("TENON_CUDA_LIBRARIES");
  return setting && std::string_view(setting) == "0";
}

class CudaDevice : public GpuDevice {
 public:
  explicit CudaDevice(const GpuOptions& options)
      : context_(std::make_shared<cuda::Context>(options.device, options.logger)),
        functions_(std::make_shared<cuda::Functions>(context_, options.debug_dir)) {
    if (!LibrariesAreOff()) chooser_.emplace(context_, *this);
  }

  std::string name() const override { return context_->device_name(); }
  Dialect dialect() const override { return Dialect::kCuda; }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return context_->Allocate(bytes); }

  std::unique_ptr<Stream> OpenStream(void* native) override {
    return std::make_unique<cuda::CudaStream>(context_, static_cast<CUstream>(native));
  }

  GpuFunction Compile(const KernelSource& source) override { return functions_->Add(source); }

  std::optional<Kernel> LibraryKernel(const KernelRequest& request,
                                      const Generator& generated) override {
    return chooser_ ? chooser_->Choose(request, generated) : std::nullopt;
  }

 private:
  std::shared_ptr<const cuda::Context> context_;
  std::shared_ptr<cuda::Functions> functions_;
  std::optional<cuda::Chooser> chooser_;
};

}  // namespace

std::shared_ptr<GpuDevice> OpenCudaDevice(const GpuOptions& options) {
  return std::make_shared<CudaDevice>(options);
}

}  // namespace tenon
