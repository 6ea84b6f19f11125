#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "backends/gpu/cuda/context.h"
#include "runtime/device/capturable_stream.h"

namespace tenon::cuda {

class CudaStream : public CapturableStream {
 public:
  // `native` is the caller's stream, which must be of this context; null for a new one.
  CudaStream(std::shared_ptr<const Context> context, CUstream native);
  ~CudaStream() override;

  // Where work is to be queued now. During a capture that is another stream.
  static CUstream HandleOf(Stream& stream) { return static_cast<CudaStream&>(stream).Queueing(); }

  void Upload(std::byte* to, const std::byte* from, size_t bytes) override;
  void Download(std::byte* to, const std::byte* from, size_t bytes) override;
  void Copy(std::byte* to, const std::byte* from, size_t bytes) override;
  void CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                size_t bytes, size_t rows) override;
  void Wait() override;
  // As Capture, at the first call outside the caller's own captures. If that fails it warns, and
  // calls `launches` from then on.
  std::function<void()> Record(std::function<void()> launches) override;
  bool IsCapturing() const override;
  MappedMemory AllocateMapped(size_t bytes) override { return context_->AllocatePinned(bytes); }
  const Logger& logger() const override { return context_->logger(); }

  // A function that queues the launches as one CUDA graph. Nothing runs until it is called.
  std::function<void()> Capture(const std::function<void()>& launches);
  void Fill(std::byte* to, uint8_t value, size_t bytes);
  // How long the device takes over what `launches` queues, in microseconds.
  float Time(const std::function<void()>& launches);

 private:
  std::shared_ptr<CUstream_st> NewStream() const;
  CUstream Queueing();

  std::shared_ptr<const Context> context_;
  const Driver& driver_;
  // Null if the stream is the caller's.
  std::shared_ptr<CUstream_st> own_;
  CUstream handle_;
  std::shared_ptr<Context::StreamUse> use_ = context_->Track(handle_);
  // Pinned memory, of which uploads that may not have finished hold the first `staged_` bytes.
  std::shared_ptr<std::byte> staging_;
  size_t staged_ = 0;
};

}  // namespace tenon::cuda
