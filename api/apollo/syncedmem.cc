#include "modules/perception/common/base/syncedmem.h"

#include <algorithm>
#include <utility>

#include "api/apollo/device_link.h"
#include "support/make_error.h"

namespace apollo::perception::base {
namespace {

std::shared_ptr<std::byte> Borrowed(void* data) {
  if (!data) throw tenon::InvalidArgument("a blob's data cannot be null");
  return {static_cast<std::byte*>(data), [](std::byte*) {}};
}

}  // namespace

SyncedMemory::SyncedMemory(size_t size, std::shared_ptr<tenon::DeviceLink> device)
    : size_(size), device_(std::move(device)) {}

std::byte* SyncedMemory::HostBytes() {
  if (!on_host_) {
    const auto zeros = std::make_shared<tenon::Tensor>(
        tenon::Tensor::Zeros(tenon::DType::kUInt8, {static_cast<int64_t>(size_)}));
    on_host_ = {zeros, zeros->mutable_bytes()};
  }
  return on_host_.get();
}

std::byte* SyncedMemory::DeviceBytes() {
  if (!device_) {
    throw tenon::PreconditionNotMet("the blob has no GPU memory")
        .WithHint("Only the blobs of a net whose gpu id is 0 or more have.");
  }
  if (!on_device_) on_device_ = device_->device->Allocate(std::max<size_t>(size_, 1));
  return on_device_.get();
}

const void* SyncedMemory::cpu_data() {
  if (head_ == UNINITIALIZED) head_ = HEAD_AT_CPU;
  if (head_ == HEAD_AT_GPU) {
    const std::byte* from = DeviceBytes();
    if (size_ > 0) device_->stream->Download(HostBytes(), from, size_);
    head_ = SYNCED;
  }
  return HostBytes();
}

const void* SyncedMemory::gpu_data() {
  std::byte* to = DeviceBytes();
  if (head_ == UNINITIALIZED || head_ == HEAD_AT_CPU) {
    if (size_ > 0) device_->stream->Upload(to, HostBytes(), size_);
    device_->stream->Wait();
    head_ = SYNCED;
  }
  return to;
}

void* SyncedMemory::mutable_cpu_data() {
  cpu_data();
  head_ = HEAD_AT_CPU;
  return on_host_.get();
}

void* SyncedMemory::mutable_gpu_data() {
  gpu_data();
  head_ = HEAD_AT_GPU;
  return on_device_.get();
}

void SyncedMemory::set_cpu_data(void* data) {
  on_host_ = Borrowed(data);
  head_ = HEAD_AT_CPU;
}

void SyncedMemory::set_gpu_data(void* data) {
  on_device_ = Borrowed(data);
  head_ = HEAD_AT_GPU;
}

}  // namespace apollo::perception::base
