#include "backends/gpu/opencl/context.h"

#include <array>
#include <mutex>
#include <utility>

#include "support/make_error.h"
#include "support/text.h"

namespace tenon::opencl {

Context::Context(cl_device_id device) : device_(device), handle_(nullptr, Cl().ReleaseContext) {
  // The device implies the platform. A loader would refuse one that it had not listed itself.
  cl_int status = CL_SUCCESS;
  handle_.reset(Cl().CreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
  Check(status, "open the device");
}

std::shared_ptr<std::byte> Context::Allocate(size_t bytes) {
  // Drivers allocate lazily, and some end the process when that fails.
  const auto largest = DeviceInfo<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  const auto total = DeviceInfo<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE);
  const std::lock_guard lock(mutex_);
  if (bytes > largest || allocated_ + bytes > total) {
    throw ResourceExhausted("cannot allocate {} on the OpenCL device", FormatBytes(bytes))
        .WithHint(Format("It has {}, of which {} are in use, and at most {} in one piece.",
                         FormatBytes(total), FormatBytes(allocated_), FormatBytes(largest)));
  }
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(Cl().CreateBuffer(handle(), CL_MEM_READ_WRITE, bytes, nullptr, &status),
                       Cl().ReleaseMemObject);
  Check(status, "allocate a buffer");

  const uintptr_t address = next_address_;
  next_address_ += (bytes / kDeviceAlignment + 1) * kDeviceAlignment;
  allocated_ += bytes;
  allocations_.emplace(address, Allocation{std::move(buffer), bytes});
  return {reinterpret_cast<std::byte*>(address),
          [self = shared_from_this()](std::byte* start) { self->Free(start); }};
}

// OpenCL keeps a buffer for as long as queued work needs it.
void Context::Free(std::byte* address) {
  if (IsForked()) return;
  const std::lock_guard lock(mutex_);
  allocated_ -= allocations_.extract(reinterpret_cast<uintptr_t>(address)).mapped().bytes;
}

BufferPlace Context::Resolve(const std::byte* address, size_t bytes) const {
  if (!address) return {};
  const std::shared_lock lock(mutex_);
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (auto found = allocations_.upper_bound(number); found != allocations_.begin()) {
    const auto& [start, allocation] = *--found;
    if (number - start + bytes <= allocation.bytes)
      return {allocation.buffer.get(), number - start};
  }
  throw InvalidArgument("a buffer of {} is not in the OpenCL device's memory", FormatBytes(bytes))
      .WithHint("Device buffers must come from the same program's device.");
}

Queue::Queue(std::shared_ptr<const Context> context)
    : context_(std::move(context)), handle_(nullptr, Cl().ReleaseCommandQueue) {
  cl_int status = CL_SUCCESS;
  handle_.reset(Cl().CreateCommandQueue(context_->handle(), context_->device(), 0, &status));
  Check(status, "open a queue");
}

void Queue::Upload(std::byte* to, const std::byte* from, size_t bytes) {
  const auto [buffer, offset] = context_->Resolve(to, bytes);
  Check(Cl().EnqueueWriteBuffer(handle_.get(), buffer, CL_TRUE, offset, bytes, from, 0, nullptr,
                                nullptr),
        "upload a tensor");
}

void Queue::Download(std::byte* to, const std::byte* from, size_t bytes) {
  const auto [buffer, offset] = context_->Resolve(from, bytes);
  Check(Cl().EnqueueReadBuffer(handle_.get(), buffer, CL_TRUE, offset, bytes, to, 0, nullptr,
                               nullptr),
        "download a tensor");
}

void Queue::Copy(std::byte* to, const std::byte* from, size_t bytes) {
  const BufferPlace source = context_->Resolve(from, bytes), target = context_->Resolve(to, bytes);
  Check(Cl().EnqueueCopyBuffer(handle_.get(), source.buffer, target.buffer, source.offset,
                               target.offset, bytes, 0, nullptr, nullptr),
        "copy a tensor");
}

void Queue::CopyRows(std::byte* to, size_t to_pitch, const std::byte* from, size_t from_pitch,
                     size_t bytes, size_t rows) {
  const BufferPlace source = context_->Resolve(from, (rows - 1) * from_pitch + bytes);
  const BufferPlace target = context_->Resolve(to, (rows - 1) * to_pitch + bytes);
  // Within one buffer, OpenCL wants equal pitches.
  if (source.buffer == target.buffer)
    return Stream::CopyRows(to, to_pitch, from, from_pitch, bytes, rows);
  const std::array<size_t, 3> from_origin = {source.offset % from_pitch, source.offset / from_pitch,
                                             0},
                              to_origin = {target.offset % to_pitch, target.offset / to_pitch, 0},
                              region = {bytes, rows, 1};
  Check(Cl().EnqueueCopyBufferRect(handle_.get(), source.buffer, target.buffer, from_origin.data(),
                                   to_origin.data(), region.data(), from_pitch, 0, to_pitch, 0, 0,
                                   nullptr, nullptr),
        "copy rows of a tensor");
}

void Queue::Wait() { Check(Cl().Finish(handle_.get()), "finish its work"); }

}  // namespace tenon::opencl
