// An OpenCL device's memory and queues.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <shared_mutex>

#include "backends/gpu/opencl/opencl_api.h"
#include "runtime/device/device.h"

namespace tenon::opencl {

struct BufferPlace {
  cl_mem buffer = nullptr;
  size_t offset = 0;
};

// OpenCL 1.2 has buffers but no addresses, so each buffer is given a range of made-up ones, which
// no host memory can have and which are never used again. Thread-safe.
class Context : public std::enable_shared_from_this<Context> {
 public:
  explicit Context(cl_device_id device);

  cl_device_id device() const { return device_; }
  cl_context handle() const { return handle_.get(); }

  // Throws ResourceExhausted.
  std::shared_ptr<std::byte> Allocate(size_t bytes);
  // Null is no buffer. Throws InvalidArgument unless the `bytes` from there lie in one allocation.
  BufferPlace Resolve(const std::byte* address, size_t bytes = 0) const;

 private:
  struct Allocation {
    Owned<cl_mem> buffer;
    size_t bytes;
  };

  void Free(std::byte* address);

  cl_device_id device_;
  Owned<cl_context> handle_;
  mutable std::shared_mutex mutex_;
  std::map<uintptr_t, Allocation> allocations_;
  uintptr_t next_address_ = uintptr_t{1} << 62;
  size_t allocated_ = 0;
};

class Queue : public Stream {
 public:
  explicit Queue(std::shared_ptr<const Context> context);

  // `stream` must be a queue.
  static cl_command_queue Of(Stream& stream) { return static_cast<Queue&>(stream).handle_.get(); }

  void Upload(std::byte* to, const std::byte* from, size_t bytes) override;
  void Download(std::byte* to, const std::byte* from, size_t bytes) override;
  void Copy(std::byte* to, const std::byte* from, size_t bytes) override;
  void CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                size_t bytes, size_t rows) override;
  void Wait() override;

 private:
  std::shared_ptr<const Context> context_;
  Owned<cl_command_queue> handle_;
};

}  // namespace tenon::opencl
