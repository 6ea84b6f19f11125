// The driver's entry points. Only the symbols that a CUDA 12.0 driver has are defined.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "tests/backends/cuda/mock/device.h"
#include "tests/backends/cuda/mock/grid.h"

#undef cuEventElapsedTime

// NOLINTBEGIN(readability-identifier-naming): <cuda.h> names them.
struct CUgraphExec_st : CUgraph_st {};

struct CUevent_st {
  double microseconds = -1;
};

struct CUfunc_st {
  std::string symbol;
  // Null in a dry run.
  mock::Entry entry = nullptr;
  // The pointers come first, and the rest are 64-bit integers.
  int parameters = 0;
  int pointers = 0;
  unsigned most_threads = 1024;
};

struct CUmod_st : CUfunc_st {
  void* library = nullptr;
};
// NOLINTEND(readability-identifier-naming)

using mock::Require;
using mock::TheDevice;

namespace {

// Every call on a context.
template <typename Body>
CUresult InContext(const Body& body) {
  const std::lock_guard lock(TheDevice().mutex);
  mock::RequireContext();
  if (TheDevice().crashed) return CUDA_ERROR_ILLEGAL_ADDRESS;
  body();
  return TheDevice().crashed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

template <typename Body>
CUresult OutsideCapture(const Body& body) {
  return InContext([&] {
    Require(!mock::BreaksCapture(), "nothing is allocated, loaded or awaited during a capture");
    body();
  });
}

template <typename Body>
CUresult OnLiveStream(CUstream stream, const Body& body) {
  return InContext([&] {
    Require(!mock::StreamOf(stream).capture, "the host has no dealings with a captured stream");
    body();
  });
}

char* Host(CUdeviceptr address, size_t bytes) {
  return mock::Host(reinterpret_cast<void*>(address), bytes);
}

bool IsPinned(const void* address) {
  auto holder = TheDevice().pinned.upper_bound(static_cast<const char*>(address));
  return holder != TheDevice().pinned.begin() &&
         (--holder, address < holder->first + holder->second);
}

// Generated products, convolutions and attention are slower than a library's call.
double Microseconds(const std::string& symbol) {
  for (const char* heavy : {"product", "matmul", "conv", "attention"}) {
    if (symbol.find(heavy) != std::string::npos) return 900;
  }
  return 10;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  Require(flags == 0, "cuInit takes no flags");
  return mock::Setting("DEVICES", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(mock::Setting("VERSION", 12040));
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_NO_DEVICE         ? "CUDA_ERROR_NO_DEVICE"
          : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(mock::Setting("DEVICES", 1));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  Require(ordinal >= 0 && ordinal < mock::Setting("DEVICES", 1), "the device exists");
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  std::snprintf(name, length, "Mock GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  const auto architecture = static_cast<int>(mock::Setting("ARCH", 90));
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
    *value = architecture / 10;
  } else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
    *value = architecture % 10;
  } else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) {
    *value = static_cast<int>(mock::Setting("MULTIPROCESSORS", 128));
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock(TheDevice().mutex);
  *context = &TheDevice().contexts[device];
  ++(*context)->references;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  const std::lock_guard lock(TheDevice().mutex);
  Require(TheDevice().contexts[device].references-- > 0, "a context is released once");
  mock::Log("release with " + std::to_string(TheDevice().memory.size()) + " buffers and " +
            std::to_string(TheDevice().streams.size()) + " streams");
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  mock::Contexts().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  mock::RequireContext();
  *context = mock::Contexts().back();
  mock::Contexts().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = mock::Contexts().empty() ? nullptr : mock::Contexts().back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return InContext([] {
    Require(std::ranges::none_of(TheDevice().streams, &CUstream_st::capture),
            "a context is not waited for while any of its streams is captured");
    mock::DrainAll();
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return InContext([&] {
    *total = mock::Setting("MEMORY", int64_t{16} << 30);
    *free = *total - TheDevice().used_bytes;
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  Require(bytes > 0, "an allocation is not empty");
  size_t free = 0, total = 0;
  if (cuMemGetInfo_v2(&free, &total) == CUDA_SUCCESS && bytes > free) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return OutsideCapture([&] { *address = mock::Allocate(bytes); });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return OutsideCapture([&] { mock::Free(address); });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  Require(flags == CU_MEMHOSTALLOC_DEVICEMAP, "pinned memory is mapped");
  return OutsideCapture([&] {
    *memory = std::malloc(bytes);
    std::memset(*memory, 0xff, std::min<size_t>(bytes, 1 << 16));
    TheDevice().pinned[static_cast<char*>(*memory)] = bytes;
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* memory, unsigned flags) {
  return InContext([&] {
    Require(flags == 0 && IsPinned(memory), "what is mapped was pinned");
    *address = mock::Mapped(memory);
  });
}

CUresult cuMemFreeHost(void* memory) {
  return OutsideCapture([&] {
    Require(TheDevice().pinned.erase(static_cast<char*>(memory)) == 1, "it was pinned");
    std::free(memory);
  });
}

// Pinned memory is read only when the copy's turn comes.
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return OnLiveStream(stream, [&] {
    const bool is_pinned = IsPinned(from);
    const std::string staged(static_cast<const char*>(from), is_pinned ? 0 : bytes);
    mock::Enqueue(stream, 1, [=] {
      Require(!is_pinned || IsPinned(from), "pinned memory outlives the copies from it");
      std::memcpy(Host(to, bytes), is_pinned ? from : staged.data(), bytes);
    });
  });
}

CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return OnLiveStream(stream, [&] {
    mock::Enqueue(stream, 1, [=] { std::memcpy(to, Host(from, bytes), bytes); });
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Require(to + bytes <= from || from + bytes <= to, "the two ends of a copy do not overlap");
  return InContext([&] {
    mock::Enqueue(stream, 1, [=] { std::memcpy(Host(to, bytes), Host(from, bytes), bytes); });
  });
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* given, CUstream stream) {
  const CUDA_MEMCPY2D copy = *given;
  const size_t bytes = copy.WidthInBytes;
  Require(copy.srcMemoryType == CU_MEMORYTYPE_DEVICE && copy.dstMemoryType == CU_MEMORYTYPE_DEVICE,
          "rows are copied within the device");
  Require(bytes <= copy.srcPitch && bytes <= copy.dstPitch, "a row is no longer than its pitch");
  return InContext([&] {
    mock::Enqueue(stream, 1, [=] {
      for (size_t row = 0; row < copy.Height; ++row) {
        std::memcpy(Host(copy.dstDevice + row * copy.dstPitch, bytes),
                    Host(copy.srcDevice + row * copy.srcPitch, bytes), bytes);
      }
    });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return InContext(
      [&] { mock::Enqueue(stream, 1, [=] { std::memset(Host(to, bytes), value, bytes); }); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return InContext([&] {
    *stream = new CUstream_st;
    (*stream)->context = mock::Contexts().back();
    TheDevice().streams.insert(*stream);
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return InContext([&] {
    Require(!mock::StreamOf(stream).capture, "a capture is ended");
    mock::Drain(*stream);
    TheDevice().streams.erase(stream);
    delete stream;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return InContext([&] {
    CUcontext own = mock::StreamOf(stream).context;
    *context = own ? own : mock::Contexts().back();
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return OnLiveStream(stream, [&] {
    Require(!mock::BreaksCapture(), "nothing is awaited during a capture");
    mock::Drain(mock::StreamOf(stream));
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, mock::CaptureMode());
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  return InContext([&] {
    CUstream_st& stream = mock::StreamOf(handle);
    Require(&stream != &TheDevice().legacy && !stream.capture, "the stream can be captured");
    stream.capture = new CUgraph_st;
    stream.mode = mode;
    stream.capturer = std::this_thread::get_id();
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  const std::lock_guard lock(TheDevice().mutex);
  CUstream_st& stream = mock::StreamOf(handle);
  Require(stream.capture && stream.capturer == std::this_thread::get_id(), "this thread captures");
  *graph = std::exchange(stream.capture, nullptr);
  if (!std::exchange(stream.invalidated, false)) return CUDA_SUCCESS;
  delete std::exchange(*graph, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return InContext([&] {
    *status = mock::StreamOf(stream).capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                             : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  return InContext([&] { *instance = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return InContext([&] {
    Require(!mock::StreamOf(stream).capture, "no graph is launched into a capture");
    mock::Log("replay " + std::to_string(instance->work.size()));
    for (const auto& work : instance->work) mock::Enqueue(stream, 0, work);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return InContext([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return InContext([&] { delete instance; });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return InContext([&] { *event = new CUevent_st; });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return InContext([&] {
    mock::DrainAll();
    delete event;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return OutsideCapture(
      [&] { mock::Enqueue(stream, 0, [=] { event->microseconds = TheDevice().microseconds; }); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return OutsideCapture([&] {
    Require(start->microseconds >= 0 && end->microseconds >= 0, "both events have happened");
    *milliseconds = static_cast<float>((end->microseconds - start->microseconds) / 1000);
  });
}

// The mock NVRTC's image is the size of a shared library, then its bytes.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return OutsideCapture([&] {
    *module = new CUmod_st;
    if (mock::Setting("DRY", 0)) return;
    size_t bytes = 0;
    std::memcpy(&bytes, image, sizeof bytes);
    // The file stays open, since the loader takes a path that it has seen for the same library.
    const int file = memfd_create("module", MFD_CLOEXEC);
    Require(write(file, static_cast<const char*>(image) + sizeof bytes, bytes) > 0, "it is whole");
    (*module)->library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    Require((*module)->library, "the image is the compiler's");
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return OutsideCapture([&] {
    mock::Log("unload " + module->symbol);
    delete module;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* symbol) {
  return OutsideCapture([&] {
    *function = module;
    module->symbol = symbol;
    if (!module->library) return;
    Require(dlsym(module->library, symbol), "the module has the function");
    module->entry = reinterpret_cast<mock::Entry>(dlsym(module->library, "mock_entry"));
    module->parameters = *static_cast<int*>(dlsym(module->library, "mock_parameters"));
    module->pointers = *static_cast<int*>(dlsym(module->library, "mock_pointers"));
    module->most_threads = *static_cast<int*>(dlsym(module->library, "mock_most_threads"));
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned,
                        CUstream stream, void** parameters, void** extra) {
  return InContext([&] {
    Require(grid_x > 0 && grid_y > 0 && grid_z > 0 && grid_x <= INT32_MAX && grid_y <= 65535 &&
                grid_z <= 65535,
            "the grid is within its limits");
    const unsigned threads = block_x * block_y * block_z;
    Require(threads > 0 && threads <= function->most_threads && block_z <= 64 && !extra,
            "the block is within its limits");
    mock::Log("groups " + std::to_string(grid_x * grid_y * grid_z));
    std::vector<void*> addresses;
    for (int i = 0; i < function->parameters; ++i) {
      addresses.push_back(*static_cast<void**>(parameters[i]));
    }
    mock::Enqueue(stream, Microseconds(function->symbol), [=, kernel = *function] {
      mock::Log("run " + kernel.symbol);
      if (!kernel.entry) return;
      std::vector<void*> arguments = addresses;
      for (void*& argument : std::span(arguments).first(kernel.pointers))
        argument = argument ? mock::Host(argument, 0) : nullptr;
      mock::RunGrid(kernel.entry, arguments.data(), {grid_x, grid_y, grid_z},
                    {block_x, block_y, block_z});
    });
  });
}

}  // extern "C"
