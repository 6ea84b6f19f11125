// The state behind the mock driver's entry points.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "tests/backends/cuda/mock/mock.h"

// NOLINTBEGIN(readability-identifier-naming): <cuda.h> names them.
struct CUctx_st {
  int references = 0;
};

struct CUgraph_st {
  std::deque<std::function<void()>> work;
};

struct CUstream_st : CUgraph_st {
  CUcontext context = nullptr;
  // While it is being captured.
  CUgraph capture = nullptr;
  std::thread::id capturer = {};
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool invalidated = false;
};
// NOLINTEND(readability-identifier-naming)

namespace mock {

struct Allocation {
  size_t bytes;
  void* mapping;
  size_t mapped_bytes;
};

struct Device {
  std::recursive_mutex mutex;
  CUctx_st contexts[8];
  CUstream_st legacy;
  std::set<CUstream> streams;
  // By address.
  std::map<CUdeviceptr, Allocation> memory;
  std::map<const char*, size_t> pinned;
  size_t used_bytes = 0;
  double microseconds = 0;
  // After a fault in a kernel, every later call fails.
  bool crashed = false;
};

Device& TheDevice();
// This thread's stack of contexts.
std::vector<CUcontext>& Contexts();
// What this thread may do during captures.
CUstreamCaptureMode& CaptureMode();
CUstream_st& StreamOf(CUstream handle);

CUdeviceptr Allocate(size_t bytes);
void Free(CUdeviceptr address);
// The address at which the device sees pinned memory.
CUdeviceptr Mapped(const void* pinned);
void Drain(CUstream_st& stream);
void DrainAll();
// For a call that is "potentially unsafe" during a capture. It spoils any that forbids it.
bool BreaksCapture();

}  // namespace mock
