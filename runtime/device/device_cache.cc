#include "runtime/device/device_cache.h"

#include "eval/indexing.h"
#include "runtime/growing_tensor.h"

namespace tenon {
namespace {

// Writes `entries` into `whole`, from `first` on.
void Put(const Tensor& entries, const Tensor& whole, int64_t first) {
  if (entries.size() == 0) return;
  const GrowingTensor *from = GrowingTensor::Of(entries), &to = *GrowingTensor::Of(whole);
  const Ints strides = to.room().Strides(whole.shape());
  const size_t width = ByteWidth(whole.dtype());
  CopyStrided(entries.shape(), width, FirstByte(entries),
              (from ? from->room() : Room{}).Strides(entries.shape()),
              to.address() + first * strides[to.room().axis] * width, strides);
}

}  // namespace

DeviceCache MirrorOf(const DeviceSession& session, const Located& value) {
  if (!value.host.IsTensor()) return {};
  const Tensor& host = value.host.tensor();
  const GrowingTensor* growing = GrowingTensor::Of(host);
  if (!growing || growing->mirror().session != session.id()) return {.host = host};
  return {growing->mirror().data, growing->room(), host};
}

DeviceCache BringPast(DeviceSession& session, Located& value, int64_t axis,
                      const std::string& name) {
  DeviceCache past = MirrorOf(session, value);
  if (past.data && past.room.axis == axis) return past;
  session.ToDevice(value, name);
  DeviceTensor dense = value.device;
  if (reinterpret_cast<uintptr_t>(dense.data.get()) % kDeviceOperandAlignment != 0)
    dense = session.Copy(dense.dtype, dense.shape, dense.data.get(), name);
  return {dense.data, {}, past.host};
}

DeviceCache MakePresent(DeviceSession& session, const DeviceCache& past, bool extends,
                        const TensorSpec& spec, int64_t axis, TensorPool& pool) {
  DeviceCache present{.host = GrowingTensor::After(past.host, extends, spec, axis, pool)};
  const GrowingTensor& growing = *GrowingTensor::Of(present.host);
  present.room = growing.room();
  const bool in_place = extends && FirstByte(past.host) == growing.address();
  if (extends) present.kept = past.host.dim(axis);
  if (extends && !in_place) Put(past.host, present.host, 0);
  TensorSpec whole = {spec.dtype, spec.shape};
  if (growing.has_room()) whole.shape[axis] = present.room.capacity;
  present.data =
      in_place && past.room == present.room ? past.data : session.Allocate(whole.byte_size());
  return present;
}

Tensor FetchPresent(DeviceSession& session, const DeviceCache& present, const std::string& name) {
  const GrowingTensor& growing = *GrowingTensor::Of(present.host);
  const TensorSpec spec = {present.host.dtype(), present.host.shape()};
  if (present.kept == 0 && !growing.has_room()) {
    session.Move(Transfer::kDownload, growing.address(), present.data.get(), spec.byte_size(),
                 name);
    return present.host;
  }
  TensorSpec fresh = spec;
  fresh.shape[present.room.axis] -= present.kept;
  const std::shared_ptr<std::byte> gathered = session.Allocate(fresh.byte_size());
  session.Gather(gathered.get(), present.data.get(), spec, present.room, present.kept, name);
  Put(session.Download(fresh.dtype, fresh.shape, gathered.get(), name), present.host, present.kept);
  if (growing.has_room()) growing.SetMirror({present.data, session.id()});
  return present.host;
}

}  // namespace tenon
