// OpenCL 1.2, through the loader that is found at run time.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace tenon::opencl {

#define TENON_OPENCL_FUNCTIONS(X) \
  X(BuildProgram)                 \
  X(CreateBuffer)                 \
  X(CreateCommandQueue)           \
  X(CreateContext)                \
  X(CreateKernel)                 \
  X(CreateProgramWithBinary)      \
  X(CreateProgramWithSource)      \
  X(EnqueueCopyBuffer)            \
  X(EnqueueCopyBufferRect)        \
  X(EnqueueNDRangeKernel)         \
  X(EnqueueReadBuffer)            \
  X(EnqueueWriteBuffer)           \
  X(Finish)                       \
  X(GetDeviceIDs)                 \
  X(GetDeviceInfo)                \
  X(GetPlatformIDs)               \
  X(GetProgramBuildInfo)          \
  X(GetProgramInfo)               \
  X(ReleaseCommandQueue)          \
  X(ReleaseContext)               \
  X(ReleaseEvent)                 \
  X(ReleaseKernel)                \
  X(ReleaseMemObject)             \
  X(ReleaseProgram)               \
  X(SetKernelArg)                 \
  X(WaitForEvents)

struct Api {
#define TENON_DECLARE(name) decltype(&cl##name) name = nullptr;
  TENON_OPENCL_FUNCTIONS(TENON_DECLARE)
#undef TENON_DECLARE
};

// Whether this process was forked after the drivers were started. Releases then do nothing.
bool IsForked();

// Throws Unavailable if there is no loader, or if IsForked.
const Api& Cl();

// Unless `status` is success, throws ResourceExhausted or External. `doing` is such as "copy".
void Check(cl_int status, std::string_view doing);

// Waits for a launch, and releases its event. A driver may finish compiling a kernel only as it
// first runs, and nothing but the event tells if that fails.
void ExpectRan(cl_event launch);

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

template <typename T>
T DeviceInfo(cl_device_id device, cl_device_info what) {
  T value = {};
  Check(Cl().GetDeviceInfo(device, what, sizeof value, &value, nullptr), "describe a device");
  return value;
}

std::string DeviceText(cl_device_id device, cl_device_info what);

// GPUs come first.
std::vector<cl_device_id> ListDevices();

}  // namespace tenon::opencl
