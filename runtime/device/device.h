// Memory that is not the host's, and the queues that work on it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "ir/tensor.h"

namespace tenon {

// The runtime hands a device's kernels operands and results that are aligned to this.
inline constexpr size_t kDeviceOperandAlignment = 16;
// Of what a device allocates, and of scratch space there.
inline constexpr size_t kDeviceAlignment = 256;

// A dense row-major array in a device's memory.
struct DeviceTensor {
  // kUnknown for no tensor at all.
  DType dtype = DType::kUnknown;
  Ints shape = {};
  // Need not own the memory, if that outlives the work that is queued on it.
  std::shared_ptr<std::byte> data = {};

  bool defined() const { return dtype != DType::kUnknown; }
};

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
  // The same for `rows` runs of `bytes`, whose starts lie a pitch apart.
  virtual void CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                        size_t bytes, size_t rows) {
    for (size_t row = 0; row < rows; ++row)
      Copy(to + row * to_pitch, from + row * from_pitch, bytes);
  }
  virtual void Wait() = 0;

  // A function that queues what `launches` queues, more cheaply where the device can replay it.
  // `launches` queues only kernels and copies within the device, and the same ones on each call.
  // It has run once already.
  virtual std::function<void()> Record(std::function<void()> launches) { return launches; }

  // Whoever queues a kernel, or calls a library, says so afterwards: that is one entry of a
  // profile.
  void Launched(std::string_view kernel) const {
    if (on_launch_) on_launch_(kernel);
  }
  void OnLaunch(std::function<void(std::string_view)> listener) {
    on_launch_ = std::move(listener);
  }

 private:
  std::function<void(std::string_view)> on_launch_;
};

// Its addresses can be offset and compared, but not read through. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // As its maker calls it.
  virtual std::string name() const = 0;
  // At least one byte. The memory may outlive the device object. Throws ResourceExhausted.
  virtual std::shared_ptr<std::byte> Allocate(size_t bytes) = 0;
  // `native` is the caller's own stream, such as a cudaStream_t; null for a new one.
  virtual std::unique_ptr<Stream> OpenStream(void* native) = 0;
};

}  // namespace tenon
