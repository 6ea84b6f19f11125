#include "backends/gpu/opencl/opencl_device.h"

#include <algorithm>
#include <mutex>

#include "backends/gpu/device/library_use.h"
#include "backends/gpu/opencl/clblast.h"
#include "backends/gpu/opencl/compiler.h"
#include "backends/gpu/opencl/context.h"
#include "support/make_error.h"
#include "support/text.h"

namespace tenon {
namespace {

using opencl::DeviceInfo;
using opencl::DeviceText;

int MultiprocessorsOf(cl_device_id device) {
  // A CPU gets the kernels of a large GPU, so that it can stand in for one whatever its cores.
  constexpr int kOfLargeGpu = 128;
  if (!(DeviceInfo<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU))
    return kOfLargeGpu;
  // Intel counts execution units, of which eight or more share the local memory that a group needs.
  constexpr cl_uint kIntel = 0x8086;
  const int together = DeviceInfo<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kIntel ? 8 : 1;
  return std::max(1, DeviceInfo<cl_int>(device, CL_DEVICE_MAX_COMPUTE_UNITS) / together);
}

class OpenClDevice : public GpuDevice {
 public:
  OpenClDevice(cl_device_id device, const Logger& logger)
      : logger_(logger),
        context_(std::make_shared<opencl::Context>(device)),
        compiler_(std::make_shared<opencl::Compiler>(context_, logger)) {}

  std::string name() const override { return DeviceText(context_->device(), CL_DEVICE_NAME); }
  Dialect dialect() const override { return Dialect::kOpenCl; }
  int multiprocessors() const override { return MultiprocessorsOf(context_->device()); }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return context_->Allocate(bytes); }

  std::unique_ptr<Stream> OpenStream(void* native) override {
    if (native) {
      throw Unimplemented("the target opencl cannot use the caller's stream")
          .WithHint("A queue belongs to one context, and tenon makes its own.");
    }
    return std::make_unique<opencl::Queue>(context_);
  }

  GpuFunction Compile(const KernelSource& source) override { return compiler_->Compile(source); }

  std::optional<Kernel> LibraryKernel(const KernelRequest& request, const Generator&) override {
    try {
      return opencl::ClBlastProduct(request, *this, context_);
    } catch (const Error& error) {
      const bool insists = LibraryUseOf(request.node) == LibraryUse::kAlways;
      if (insists || error.category() != ErrorCategory::kUnavailable) throw;
      std::call_once(warned_,
                     [&] { logger_.Warn(error.summary() + ", so products are generated"); });
      return std::nullopt;
    }
  }

 private:
  Logger logger_;
  std::once_flag warned_;
  std::shared_ptr<opencl::Context> context_;
  std::shared_ptr<opencl::Compiler> compiler_;
};

cl_device_id ChooseDevice(int number) {
  const std::vector<cl_device_id> devices = opencl::ListDevices();
  if (devices.empty()) {
    throw Unavailable("there is no OpenCL device")
        .WithHint("Install the GPU's OpenCL driver, which lists itself in /etc/OpenCL/vendors.");
  }
  if (number >= 0 && number < std::ssize(devices)) return devices[number];
  std::vector<std::string> names;
  for (const cl_device_id device : devices) {
    names.push_back(Format("{} ({})", names.size(), DeviceText(device, CL_DEVICE_NAME)));
  }
  throw Unavailable("there is no OpenCL device {}", number)
      .WithHint(Format("There are: {}.", Join(names)));
}

void ExpectUsable(cl_device_id device) {
  const auto lacks = [&](const std::string& what) {
    return Unavailable("the OpenCL device '{}' lacks {}", DeviceText(device, CL_DEVICE_NAME), what);
  };
  if (!DeviceInfo<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE)) throw lacks("a compiler");
  if (DeviceInfo<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < kMaxGroupSize) {
    throw lacks(Format("work groups of {}", kMaxGroupSize));
  }
  if (DeviceInfo<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) < kMaxSharedBytes) {
    throw lacks(FormatBytes(kMaxSharedBytes) + " of local memory");
  }
}

}  // namespace

std::shared_ptr<GpuDevice> OpenOpenClDevice(const GpuOptions& options) {
  const cl_device_id device = ChooseDevice(options.device);
  ExpectUsable(device);
  return std::make_shared<OpenClDevice>(device, options.logger);
}

}  // namespace tenon
