#pragma once

#include <memory>

#include "runtime/device/device.h"

namespace tenon {

// What a net's blobs share, and may keep after the net is gone: its device and a stream for copies.
struct DeviceLink {
  std::shared_ptr<Device> device;
  std::unique_ptr<Stream> stream;
};

}  // namespace tenon
