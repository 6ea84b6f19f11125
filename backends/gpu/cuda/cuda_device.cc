#include "backends/gpu/cuda/cuda_device.h"

#include "backends/gpu/cuda/chooser.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/cuda/functions.h"
#include "backends/gpu/cuda/stream.h"

namespace tenon {
namespace {

class CudaDevice : public GpuDevice {
 public:
  explicit CudaDevice(const GpuOptions& options)
      : context_(std::make_shared<cuda::Context>(options.device, options.logger)),
        functions_(std::make_shared<cuda::Functions>(context_, options.debug_dir)),
        chooser_(context_, *this, options.allows_tf32) {}

  std::string name() const override { return context_->device_name(); }
  Dialect dialect() const override { return Dialect::kCuda; }
  int multiprocessors() const override { return context_->multiprocessors(); }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return context_->Allocate(bytes); }

  std::unique_ptr<Stream> OpenStream(void* native) override {
    return std::make_unique<cuda::CudaStream>(context_, static_cast<CUstream>(native));
  }

  GpuFunction Compile(const KernelSource& source) override { return functions_->Add(source); }

  std::optional<Kernel> LibraryKernel(const KernelRequest& request,
                                      const Generator& generated) override {
    return chooser_.Choose(request, generated);
  }

 private:
  std::shared_ptr<const cuda::Context> context_;
  std::shared_ptr<cuda::Functions> functions_;
  cuda::Chooser chooser_;
};

}  // namespace

std::shared_ptr<GpuDevice> OpenCudaDevice(const GpuOptions& options) {
  return std::make_shared<CudaDevice>(options);
}

}  // namespace tenon
