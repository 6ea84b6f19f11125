// Part of tenon's stand-in for Apollo's inference wrapper. Compiles as C++17.
#pragma once

#include <cstddef>
#include <memory>

namespace tenon {
struct DeviceLink;
}

// The inline namespace keeps these symbols apart from those of a real Apollo in the process.
namespace apollo::perception::base {
inline namespace on_tenon {

// Bytes on the host and on a device. Each side is allocated, as zeros, when it is first asked for,
// and copied to only when the other has been written since.
class SyncedMemory {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming): Apollo's names.
  enum SyncedHead { UNINITIALIZED, HEAD_AT_CPU, HEAD_AT_GPU, SYNCED };

  // Without a `device`, the `gpu` calls throw PreconditionNotMet.
  explicit SyncedMemory(size_t size, std::shared_ptr<tenon::DeviceLink> device = nullptr);

  const void* cpu_data();
  const void* gpu_data();
  void* mutable_cpu_data();
  void* mutable_gpu_data();
  // The caller keeps `data`, of size() bytes, alive.
  void set_cpu_data(void* data);
  void set_gpu_data(void* data);

  SyncedHead head() const { return head_; }
  void set_head_cpu() { head_ = HEAD_AT_CPU; }
  void set_head_gpu() { head_ = HEAD_AT_GPU; }
  size_t size() const { return size_; }
  const std::shared_ptr<tenon::DeviceLink>& device() const { return device_; }

 private:
  std::byte* HostBytes();
  std::byte* DeviceBytes();

  size_t size_;
  std::shared_ptr<tenon::DeviceLink> device_;
  std::shared_ptr<std::byte> on_host_;
  std::shared_ptr<std::byte> on_device_;
  SyncedHead head_ = UNINITIALIZED;
};

}  // namespace on_tenon
}  // namespace apollo::perception::base
