#include "backends/gpu/cuda/stream.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/make_error.h"

namespace tenon::cuda {
namespace {

constexpr size_t kStagingBytes = size_t{4} << 20;
// The device fetches one piece while the host copies the next.
constexpr size_t kPieceBytes = size_t{256} << 10;

}  // namespace

CudaStream::CudaStream(std::shared_ptr<const Context> context, CUstream native)
    : context_(std::move(context)),
      driver_(context_->driver()),
      own_(native ? nullptr : NewStream()),
      handle_(native ? native : own_.get()) {
  const Context::Scope scope(*context_);
  CUcontext owner = nullptr;
  driver_.Check(driver_.cuStreamGetCtx(handle_, &owner), "use the stream");
  if (owner != context_->handle()) {
    throw InvalidArgument("the stream does not belong to the primary context of {}",
                          context_->device_name())
        .WithHint("Create it with the CUDA runtime, after cudaSetDevice with the same device id.");
  }
}

// The caller may have destroyed its stream by now, if all the work on it was waited for.
CudaStream::~CudaStream() {
  if (context_->IsForked()) return;
  const auto lock = context_->ExcludeCaptures();
  const Context::RelaxedScope scope(*context_);
  if (use_->busy.exchange(false)) driver_.cuStreamSynchronize(handle_);
}

CUstream CudaStream::Queueing() {
  use_->busy = true;
  return handle_;
}

std::shared_ptr<CUstream_st> CudaStream::NewStream() const {
  const Context::Scope scope(*context_);
  CUstream stream = nullptr;
  driver_.Check(driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return context_->Own(stream, driver_.cuStreamDestroy_v2);
}

// The driver would return before it has read `from` if the caller had pinned that memory.
void CudaStream::Upload(std::byte* to, const std::byte* from, size_t bytes) {
  // The graph would copy whatever the pinned memory held when it was launched.
  if (IsCapturing()) throw NotInCapture("copy from the host");
  const Context::Scope scope(*context_);
  if (!staging_) staging_ = context_->AllocatePinned(kStagingBytes).host;
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(kPieceBytes, bytes - done);
    if (staged_ + piece > kStagingBytes) Wait();
    std::byte* const pinned = staging_.get() + staged_;
    std::memcpy(pinned, from + done, piece);
    staged_ += llvm::alignTo(piece, kDeviceAlignment);
    driver_.Check(driver_.cuMemcpyHtoDAsync_v2(DevicePointer(to + done), pinned, piece, Queueing()),
                  "copy to the device");
  }
}

void CudaStream::Download(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  if (IsCapturing()) throw NotInCapture("copy to the host");
  const Context::RelaxedScope scope(*context_);
  driver_.Check(driver_.cuMemcpyDtoHAsync_v2(to, DevicePointer(from), bytes, Queueing()),
                "copy from the device");
  Wait();
}

void CudaStream::Copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  const Context::Scope scope(*context_);
  driver_.Check(
      driver_.cuMemcpyDtoDAsync_v2(DevicePointer(to), DevicePointer(from), bytes, Queueing()),
      "copy within the device");
}

void CudaStream::CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                          size_t bytes, size_t rows) {
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = DevicePointer(from);
  copy.srcPitch = from_pitch;
  copy.dstDevice = DevicePointer(to);
  copy.dstPitch = to_pitch;
  copy.WidthInBytes = bytes;
  copy.Height = rows;
  const Context::Scope scope(*context_);
  const CUresult result = driver_.cuMemcpy2DAsync_v2(&copy, Queueing());
  // The driver may refuse pitches that it did not choose.
  if (result == CUDA_ERROR_INVALID_VALUE)
    return Stream::CopyRows(to, to_pitch, from, from_pitch, bytes, rows);
  driver_.Check(result, "copy rows within the device");
}

void CudaStream::Fill(std::byte* to, uint8_t value, size_t bytes) {
  if (bytes == 0) return;
  const Context::Scope scope(*context_);
  driver_.Check(driver_.cuMemsetD8Async(DevicePointer(to), value, bytes, Queueing()),
                "fill memory");
}

void CudaStream::Wait() {
  if (IsCapturing()) throw NotInCapture("wait");
  const Context::RelaxedScope scope(*context_);
  driver_.Check(driver_.cuStreamSynchronize(handle_), "finish the queued work");
  use_->busy = false;
  staged_ = 0;
}

// The capture is on a stream of its own: the legacy default stream cannot be captured, and the
// caller's other threads may be queueing work on theirs. The graph can be launched on any.
std::function<void()> CudaStream::Capture(const std::function<void()>& launches) {
  const auto lock = context_->ExcludeCaptures();
  const Context::Scope scope(*context_);
  const std::shared_ptr<CUstream_st> side = NewStream();
  driver_.Check(driver_.cuStreamBeginCapture_v2(side.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                "begin a capture");
  CUgraph graph = nullptr;
  const llvm::scope_exit destroy([&] {
    if (graph) driver_.cuGraphDestroy(graph);
  });
  CUresult ended = CUDA_SUCCESS;
  {
    const llvm::scope_exit end([&, before = std::exchange(handle_, side.get())] {
      handle_ = before;
      ended = driver_.cuStreamEndCapture(side.get(), &graph);
    });
    launches();
  }
  driver_.Check(ended, "capture the launches");
  CUgraphExec instance = nullptr;
  driver_.Check(driver_.cuGraphInstantiateWithFlags(&instance, graph, 0), "instantiate a graph");
  return [this, instance = context_->Own(instance, driver_.cuGraphExecDestroy)] {
    const Context::Scope current(*context_);
    driver_.Check(driver_.cuGraphLaunch(instance.get(), Queueing()), "launch a graph");
  };
}

bool CudaStream::IsCapturing() const {
  if (own_) return false;
  const Context::Scope scope(*context_);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver_.Check(driver_.cuStreamIsCapturing(handle_, &status), "use the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::function<void()> CudaStream::Record(std::function<void()> launches) {
  return [this, launches = std::move(launches), replay = std::function<void()>()]() mutable {
    // A graph cannot be launched into a capture, so there the launches join the caller's graph.
    if (IsCapturing()) return launches();
    try {
      if (!replay) replay = Capture(launches);
    } catch (const Error& error) {
      logger().Warn(
          Format("kernels are launched one by one, not as a CUDA graph: {}", error.summary()));
      replay = launches;
    }
    replay();
  };
}

float CudaStream::Time(const std::function<void()>& launches) {
  const Context::Scope scope(*context_);
  const auto new_event = [&] {
    CUevent event = nullptr;
    driver_.Check(driver_.cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
    return context_->Own(event, driver_.cuEventDestroy_v2);
  };
  const std::shared_ptr<CUevent_st> start = new_event(), end = new_event();
  driver_.Check(driver_.cuEventRecord(start.get(), handle_), "record an event");
  launches();
  driver_.Check(driver_.cuEventRecord(end.get(), handle_), "record an event");
  Wait();
  float milliseconds = 0;
  driver_.Check(driver_.cuEventElapsedTime(&milliseconds, start.get(), end.get()), "time a kernel");
  return 1000 * milliseconds;
}

}  // namespace tenon::cuda
