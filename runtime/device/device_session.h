#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend.h"
#include "runtime/device/fault_flags.h"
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
  // No other session has had it.
  uint64_t id() const { return id_; }
  bool owns_stream() const { return owns_stream_; }

  FaultFlags& faults() { return faults_; }
  // Waits for the stream, and throws if a kernel has raised a fault. So does each download.
  void Wait();
  // Waits too, but only warns of a fault, for which there will be no later call to throw.
  void Close();

  // Throws the fault of an earlier run, if that has finished by now.
  void BeginRun();
  // Whether the caller was capturing its stream when the run began.
  bool capturing() const { return capturing_; }
  // If so, `used` lasts as long as the session, since the caller's graph may be launched until
  // then. That is done here for the arena and for what is allocated.
  void KeepIfCaptured(std::shared_ptr<const void> used);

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
  // Copies the entries from `first` on, of a tensor on the device that has `room`, without gaps.
  void Gather(std::byte* to, const std::byte* from, const TensorSpec& spec, const Room& room,
              int64_t first, const std::string& name);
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

  void Profiled(Transfer transfer, const std::string& name, const std::function<void()>& copy);

  uint64_t id_;
  Device& device_;
  std::string backend_;
  bool owns_stream_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<std::byte> arena_;
  size_t arena_capacity_ = 0;
  std::vector<KernelTime>* profile_ = nullptr;
  FaultFlags faults_{device_, *stream_};
  // Null unless the stream is the caller's.
  const CapturableStream* const callers_ =
      owns_stream_ ? nullptr : dynamic_cast<CapturableStream*>(stream_.get());
  bool capturing_ = false;
  std::vector<std::shared_ptr<const void>> captured_;
};

}  // namespace tenon
