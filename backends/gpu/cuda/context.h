// The driver, and the primary context of one device.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/cuda/entry_point.h"
#include "backends/gpu/cuda/nvidia_libraries.h"
#include "runtime/device/capturable_stream.h"
#include "support/fork.h"
#include "support/logger.h"
#include "support/shared_library.h"

namespace tenon::cuda {

// Every driver from CUDA 12.0 on has these. An unversioned symbol is the oldest form of a function,
// with 32-bit sizes or other operands, so the version is spelt out wherever there is one.
struct Driver {
  SharedLibrary library = LoadNvidiaLibrary("NVIDIA's driver", {"libcuda.so.1"});

  TENON_ENTRY_POINT(cuInit);
  TENON_ENTRY_POINT(cuDriverGetVersion);
  TENON_ENTRY_POINT(cuGetErrorName);
  TENON_ENTRY_POINT(cuGetErrorString);
  TENON_ENTRY_POINT(cuDeviceGetCount);
  TENON_ENTRY_POINT(cuDeviceGet);
  TENON_ENTRY_POINT(cuDeviceGetName);
  TENON_ENTRY_POINT(cuDeviceGetAttribute);
  TENON_ENTRY_POINT(cuDevicePrimaryCtxRetain);
  TENON_ENTRY_POINT(cuDevicePrimaryCtxRelease_v2);
  TENON_ENTRY_POINT(cuCtxPushCurrent_v2);
  TENON_ENTRY_POINT(cuCtxPopCurrent_v2);
  // Its second version takes the context, but came only with CUDA 13.
  TENON_ENTRY_POINT(cuCtxSynchronize);
  TENON_ENTRY_POINT(cuMemGetInfo_v2);
  TENON_ENTRY_POINT(cuMemAlloc_v2);
  TENON_ENTRY_POINT(cuMemFree_v2);
  TENON_ENTRY_POINT(cuMemHostAlloc);
  TENON_ENTRY_POINT(cuMemHostGetDevicePointer_v2);
  TENON_ENTRY_POINT(cuMemFreeHost);
  TENON_ENTRY_POINT(cuMemcpyHtoDAsync_v2);
  TENON_ENTRY_POINT(cuMemcpyDtoHAsync_v2);
  TENON_ENTRY_POINT(cuMemcpyDtoDAsync_v2);
  TENON_ENTRY_POINT(cuMemcpy2DAsync_v2);
  TENON_ENTRY_POINT(cuMemsetD8Async);
  TENON_ENTRY_POINT(cuStreamCreate);
  TENON_ENTRY_POINT(cuStreamDestroy_v2);
  TENON_ENTRY_POINT(cuStreamGetCtx);
  TENON_ENTRY_POINT(cuStreamSynchronize);
  TENON_ENTRY_POINT(cuStreamBeginCapture_v2);
  TENON_ENTRY_POINT(cuStreamEndCapture);
  TENON_ENTRY_POINT(cuStreamIsCapturing);
  TENON_ENTRY_POINT(cuThreadExchangeStreamCaptureMode);
  TENON_ENTRY_POINT(cuGraphInstantiateWithFlags);
  TENON_ENTRY_POINT(cuGraphLaunch);
  TENON_ENTRY_POINT(cuGraphDestroy);
  TENON_ENTRY_POINT(cuGraphExecDestroy);
  TENON_ENTRY_POINT(cuEventCreate);
  TENON_ENTRY_POINT(cuEventDestroy_v2);
  TENON_ENTRY_POINT(cuEventRecord);
  // Its second version takes the same operands, but came only with CUDA 12.8.
  TENON_ENTRY_POINT(cuEventElapsedTime);
  TENON_ENTRY_POINT(cuModuleLoadData);
  TENON_ENTRY_POINT(cuModuleUnload);
  TENON_ENTRY_POINT(cuModuleGetFunction);
  TENON_ENTRY_POINT(cuLaunchKernel);

  // "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
  std::string Describe(CUresult result) const;
  // Throws ResourceExhausted or External unless `result` is success. `action` is such as "launch a
  // kernel".
  void Check(CUresult result, std::string_view action) const;
};

inline CUdeviceptr DevicePointer(const std::byte* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

// The primary context is the one that the CUDA runtime uses, so the caller's streams and buffers
// are valid in it. Thread-safe, and always held by a shared pointer.
class Context : public std::enable_shared_from_this<Context> {
 public:
  // Makes the context current on this thread, and puts back the one that was.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    bool pushed_;
  };

  // A Scope in which this thread may allocate, free and wait though some stream is being captured.
  // By default the driver takes any such call for a mistake, and spoils the capture.
  class RelaxedScope : Scope {
   public:
    explicit RelaxedScope(const Context& context);
    RelaxedScope(const RelaxedScope&) = delete;
    RelaxedScope& operator=(const RelaxedScope&) = delete;
    ~RelaxedScope();

   private:
    const Driver& api_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  // A stream that is in use. It is `busy` from before work is queued until that is waited for.
  struct StreamUse {
    CUstream handle;
    std::atomic<bool> busy = false;
  };

  // Throws Unavailable.
  Context(int device_id, Logger logger);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Driver& driver() const { return driver_; }
  const Logger& logger() const { return logger_; }
  CUcontext handle() const { return handle_; }
  const std::string& device_name() const { return device_name_; }
  // 90 for sm_90.
  int architecture() const { return architecture_; }
  int multiprocessors() const { return multiprocessors_; }
  // The newest CUDA that the driver can run: 12 or more.
  int cuda_major() const { return driver_version_ / 1000; }

  // Whether this process was forked after the context was made. Nothing is then released.
  bool IsForked() const { return fork_depth_ != ForkDepth(); }

  // Held for the length of a capture, and around what must not happen on another thread meanwhile:
  // calls that wait for the whole device, and those that use cuDNN's one handle.
  std::unique_lock<std::recursive_mutex> ExcludeCaptures() const {
    return std::unique_lock(capture_mutex_);
  }

  // Gives `handle` an owner, which calls `release` on it in this context.
  template <typename T, typename Release>
  std::shared_ptr<T> Own(T* handle, Release release) const {
    return {handle, [self = shared_from_this(), release](T* owned) {
              if (self->IsForked()) return;
              const auto lock = self->ExcludeCaptures();
              const RelaxedScope scope(*self);
              release(owned);
            }};
  }

  // While the result is held, no memory is freed under the stream's work.
  std::shared_ptr<StreamUse> Track(CUstream stream) const;

  // Both throw ResourceExhausted. The memory may be let go while queued work still uses it.
  std::shared_ptr<std::byte> Allocate(size_t bytes) const;
  MappedMemory AllocatePinned(size_t bytes) const;

 private:
  // False if a stream that has work cannot be waited for now.
  bool WaitForStreams() const;
  void FreeAfterWork(std::function<void()> free) const;

  Driver driver_;
  Logger logger_;
  int driver_version_ = 0;
  CUdevice device_ = 0;
  std::string device_name_;
  int architecture_ = 0;
  int multiprocessors_ = 0;
  CUcontext handle_ = nullptr;
  int fork_depth_ = ForkDepth();
  mutable std::recursive_mutex capture_mutex_;
  // Both are under that mutex.
  mutable std::vector<std::weak_ptr<StreamUse>> streams_;
  mutable std::vector<std::function<void()>> frees_;
};

// The files of a library of the CUDA toolkit that this driver can run, newest first.
std::vector<std::string> ToolkitFiles(const Context& context, std::string_view library);

}  // namespace tenon::cuda
