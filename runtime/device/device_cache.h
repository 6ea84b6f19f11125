// A key/value cache that grows in place on a device, though its caller holds it on the host.
//
// The caller gets a GrowingTensor. Once that is fed back it has room, nobody may write to it, and
// it keeps a mirror on the device. A step then uploads none of it, and downloads the new entries.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/device/device_session.h"

namespace tenon {

class TensorPool;

// A cache before or after one step.
struct DeviceCache {
  std::shared_ptr<std::byte> data = {};
  Room room = {};
  // Undefined if the caller has it on the device alone, where it is dense.
  Tensor host = {};
  // Of a result: how many entries `host` has without a download.
  int64_t kept = 0;
};

// `value` where it already lies on the session's device; without `data` if it does not.
DeviceCache MirrorOf(const DeviceSession& session, const Located& value);

// `value` on the device, with no room but along `axis`. It is uploaded only if it has no mirror.
DeviceCache BringPast(DeviceSession& session, Located& value, int64_t axis,
                      const std::string& name);

// Memory for a result that the caller wants on the host, as GrowingTensor::After gives it. Its
// `data` is the past's if it grows in place.
DeviceCache MakePresent(DeviceSession& session, const DeviceCache& past, bool extends,
                        const TensorSpec& spec, int64_t axis, TensorPool& pool);

// Completes `present.host`, once the kernel is queued.
Tensor FetchPresent(DeviceSession& session, const DeviceCache& present, const std::string& name);

}  // namespace tenon
