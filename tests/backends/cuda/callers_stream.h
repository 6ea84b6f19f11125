#pragma once

#include <cuda.h>

#include <functional>

namespace tenon::testing {

// A stream made as an application would, in a device's primary context, which stays current.
struct CallersStream {
  explicit CallersStream(CUdevice id) : device(id) {
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxPushCurrent(context);
    cuStreamCreate(&handle, 0);
  }
  ~CallersStream() {
    cuStreamDestroy(handle);
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(device);
  }

  // What `work` queues, captured in the strictest mode. Null if the capture was spoilt.
  CUgraphExec Capture(const std::function<void()>& work) const {
    CUgraph graph = nullptr;
    CUgraphExec instance = nullptr;
    cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    work();
    if (cuStreamEndCapture(handle, &graph) != CUDA_SUCCESS) return nullptr;
    cuGraphInstantiate(&instance, graph, 0);
    cuGraphDestroy(graph);
    return instance;
  }

  CUdevice device;
  CUcontext context = nullptr;
  CUstream handle = nullptr;
};

}  // namespace tenon::testing
