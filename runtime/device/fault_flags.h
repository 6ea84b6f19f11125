// The flags that a stream's kernels raise in place of throwing; see Kernel::faults.
//
// A flag stays up until the host has reported it, so no run has to clear one or wait for one. Where
// the stream has mapped memory the flags lie there, and looking at them queues nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "runtime/device/capturable_stream.h"

namespace tenon {

struct FaultFlag {
  // On the device.
  std::byte* address = nullptr;
  // Whose kernel raises it, and what it means then.
  const Node* node = nullptr;
  std::vector<Error> faults = {};
  uint64_t order = 0;
};

class FaultFlags {
 public:
  FaultFlags(Device& device, Stream& stream) : device_(device), stream_(stream) {}

  // A new flag. Once nothing holds it, it may still be raised by work that was queued, and is
  // reported before it is used again. So this may throw as ThrowIfRaised does.
  std::shared_ptr<FaultFlag> Add(const Node& node, std::vector<Error> faults);
  // Says that work which may raise one has been queued.
  void Arm() { armed_ = true; }
  bool armed() const { return armed_; }

  // If the work that has finished has raised any, lowers them all, and throws the error of the one
  // that was added first.
  void ThrowIfRaised();

 private:
  struct Page {
    std::shared_ptr<std::byte> memory;
    std::byte* on_device;
  };

  void AddPage();
  std::optional<Error> FirstRaised();
  void Lower(const Page& page);

  Device& device_;
  Stream& stream_;
  CapturableStream* const mapper_ = dynamic_cast<CapturableStream*>(&stream_);
  std::vector<Page> pages_;
  std::vector<std::shared_ptr<FaultFlag>> flags_;
  std::vector<size_t> free_;
  uint64_t added_ = 0;
  bool armed_ = false;
};

}  // namespace tenon
