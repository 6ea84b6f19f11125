#include "backends/gpu/cuda/context.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::cuda {
namespace {

constexpr int kOldestCuda = 12, kNewestCuda = 13;

}  // namespace

std::string Driver::Describe(CUresult result) const {
  const char *name = nullptr, *text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  return name && text ? Format("{} ({})", text, name)
                      : Format("error {}", static_cast<int>(result));
}

void Driver::Check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCategory::kResourceExhausted
                                                 : ErrorCategory::kExternal,
              Format("CUDA cannot {}: {}", action, Describe(result)));
}

// A push fails only while the process exits, and then so does every call in the scope.
Context::Scope::Scope(const Context& context)
    : driver_(context.driver_),
      pushed_(driver_.cuCtxPushCurrent_v2(context.handle_) == CUDA_SUCCESS) {}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent_v2(&popped);
}

Context::RelaxedScope::RelaxedScope(const Context& context)
    : Scope(context), api_(context.driver_) {
  api_.cuThreadExchangeStreamCaptureMode(&mode_);
}

Context::RelaxedScope::~RelaxedScope() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

Context::Context(int device_id, Logger logger) : logger_(std::move(logger)) {
  if (const CUresult result = driver_.cuInit(0); result != CUDA_SUCCESS) {
    throw Unavailable("NVIDIA's driver cannot start: {}", driver_.Describe(result))
        .WithHint("Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES leaves it in.");
  }
  driver_.Check(driver_.cuDriverGetVersion(&driver_version_), "tell the driver's version");
  if (cuda_major() < kOldestCuda) {
    throw Unavailable("NVIDIA's driver is for CUDA {}.{}, but {} or later is needed", cuda_major(),
                      driver_version_ % 1000 / 10, kOldestCuda);
  }
  int count = 0;
  driver_.Check(driver_.cuDeviceGetCount(&count), "count the devices");
  if (device_id < 0 || device_id >= count) {
    throw Unavailable("there is no CUDA device {}: the driver sees {}", device_id, count)
        .WithHint("They are numbered from 0, among those that CUDA_VISIBLE_DEVICES leaves in.");
  }
  driver_.Check(driver_.cuDeviceGet(&device_, device_id), "find the device");
  std::array<char, 256> name = {};
  driver_.Check(driver_.cuDeviceGetName(name.data(), name.size() - 1, device_), "name the device");
  device_name_ = name.data();
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver_.Check(driver_.cuDeviceGetAttribute(&value, which, device_), "describe the device");
    return value;
  };
  architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);

  const CUresult result = driver_.cuDevicePrimaryCtxRetain(&handle_, device_);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY) {
    throw Unavailable("cannot open {}: {}", device_name_, driver_.Describe(result));
  }
  driver_.Check(result, "open the device");
}

Context::~Context() {
  if (IsForked()) return;
  {
    const RelaxedScope scope(*this);
    for (const auto& free : frees_) free();
  }
  driver_.cuDevicePrimaryCtxRelease_v2(device_);
}

std::shared_ptr<Context::StreamUse> Context::Track(CUstream stream) const {
  const auto lock = ExcludeCaptures();
  std::erase_if(streams_, [](const auto& use) { return use.expired(); });
  auto use = std::make_shared<StreamUse>(stream);
  streams_.push_back(use);
  return use;
}

// Waiting for the whole context would spoil a capture on any of the application's streams.
bool Context::WaitForStreams() const {
  for (const std::weak_ptr<StreamUse>& tracked : streams_) {
    const std::shared_ptr<StreamUse> use = tracked.lock();
    if (!use || !use->busy) continue;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver_.cuStreamIsCapturing(use->handle, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
        status != CU_STREAM_CAPTURE_STATUS_NONE) {
      return false;
    }
    // That handle names another stream in each thread.
    use->handle == CU_STREAM_PER_THREAD ? driver_.cuCtxSynchronize()
                                        : driver_.cuStreamSynchronize(use->handle);
  }
  return true;
}

// The driver may wait for the queued work as it frees, but need not. What cannot be freed now goes
// with the next memory that can.
void Context::FreeAfterWork(std::function<void()> free) const {
  frees_.push_back(std::move(free));
  if (!WaitForStreams()) return;
  for (const auto& waiting : std::exchange(frees_, {})) waiting();
}

std::shared_ptr<std::byte> Context::Allocate(size_t bytes) const {
  const RelaxedScope scope(*this);
  CUdeviceptr address = 0;
  const CUresult result = driver_.cuMemAlloc_v2(&address, std::max<size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0, total = 0;
    driver_.cuMemGetInfo_v2(&free, &total);
    throw ResourceExhausted("{} has no room for {} more: {} of its {} are free", device_name_,
                            FormatBytes(bytes), FormatBytes(free), FormatBytes(total))
        .WithHint("Use a smaller batch or --precision fp16, or stop other programs on the device.");
  }
  driver_.Check(result, "allocate memory");
  return Own(reinterpret_cast<std::byte*>(address), [this](std::byte* memory) {
    FreeAfterWork([this, memory] { driver_.cuMemFree_v2(DevicePointer(memory)); });
  });
}

MappedMemory Context::AllocatePinned(size_t bytes) const {
  const RelaxedScope scope(*this);
  void* pinned = nullptr;
  driver_.Check(driver_.cuMemHostAlloc(&pinned, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
                "pin host memory");
  auto host = Own(static_cast<std::byte*>(pinned), [this](std::byte* memory) {
    FreeAfterWork([this, memory] { driver_.cuMemFreeHost(memory); });
  });
  CUdeviceptr address = 0;
  driver_.Check(driver_.cuMemHostGetDevicePointer_v2(&address, pinned, 0), "map host memory");
  return {std::move(host), reinterpret_cast<std::byte*>(address)};
}

std::vector<std::string> ToolkitFiles(const Context& context, std::string_view library) {
  std::vector<std::string> files;
  for (int major = std::min(context.cuda_major(), kNewestCuda); major >= kOldestCuda; --major) {
    files.push_back(Format("lib{}.so.{}", library, major));
  }
  return files;
}

}  // namespace tenon::cuda
