#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/executor.h"

namespace tenon {

enum class Transfer : std::uint8_t { kNone, kUpload, kDownload, kWithinDevice };

// One executor's use of a device: its stream, its arena, and the memory that it recycles.
class DeviceSession {
 public:
  // `backend` is the device's name in profiles. `native_stream` may be null.
  DeviceSession(Device& device, std::string_view backend, void* native_stream);
  DeviceSession(const DeviceSession&) = delete;
  DeviceSession& operator=(const DeviceSession&) = delete;
  ~DeviceSession();

  Stream& stream() const { return *stream_; }
  bool owns_stream() const { return owns_stream_; }

  // The start of at least `bytes`. Growing loses the contents.
  std::byte* ReserveArena(size_t bytes);
  // Memory for work on this stream. It is used again once nothing holds it.
  std::shared_ptr<std::byte> Allocate(size_t bytes);

  // Until it is set to null, copies and the launches given to Profile are added to `profile`.
  void SetProfile(std::vector<KernelTime>* profile) { profile_ = profile; }
  void Profile(const std::function<void()>& launch, const Node& node);

  // `name` is the tensor's, for the profile.
  void Move(Transfer transfer, std::byte* to, const std::byte* from, size_t bytes,
            const std::string& name);
  // New tensors with the bytes at `address` on the device.
  Tensor Download(DType dtype, const Ints& shape, const std::byte* address,
                  const std::string& name);
  DeviceTensor Copy(DType dtype, const Ints& shape, const std::byte* address,
                    const std::string& name);
  // Each gives a tensor a copy on that side, unless it has one.
  void ToHost(Located& value, const std::string& name);
  void ToDevice(Located& value, const std::string& name);

 private:
  class Pool;

  Device& device_;
  std::string backend_;
  bool owns_stream_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<std::byte> arena_;
  size_t arena_capacity_ = 0;
  std::vector<KernelTime>* profile_ = nullptr;
};

}  // namespace tenon
