// Memory that is not the host's, and the queues that work on it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace tenon {

// Work on one stream happens in order. For one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Returns once `from` may be reused.
  virtual void Upload(std::byte* to, const std::byte* from, size_t bytes) = 0;
  // Returns once the bytes have arrived.
  virtual void Download(std::byte* to, const std::byte* from, size_t bytes) = 0;
  // Within the device.
  virtual void Copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void Wait() = 0;

  // A function that queues what `launches` queues, more cheaply where the device can replay it.
  // `launches` queues only kernels and copies within the device, and the same ones on each call.
  virtual std::function<void()> Record(std::function<void()> launches) { return launches; }
};

// Its addresses can be offset and compared, but not read through. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // As its maker calls it.
  virtual std::string name() const = 0;
  // Aligned to 256 bytes. Throws ResourceExhausted.
  virtual std::shared_ptr<std::byte> Allocate(size_t bytes) = 0;
  // `native` is the caller's own stream, such as a cudaStream_t; null for a new one.
  virtual std::unique_ptr<Stream> OpenStream(void* native) = 0;
};

}  // namespace tenon
