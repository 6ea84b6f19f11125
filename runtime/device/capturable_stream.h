// A stream that its owner may capture into a graph, as CUDA's can be. Work is then recorded and not
// run, so the host can neither wait for it nor copy to or from it.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/device/device.h"
#include "support/error.h"
#include "support/logger.h"

namespace tenon {

// The host's memory, which kernels can reach too. Neither side waits for the other.
struct MappedMemory {
  std::shared_ptr<std::byte> host = {};
  std::byte* on_device = nullptr;
};

class CapturableStream : public Stream {
 public:
  // Whether the caller is capturing it now. Upload, Download and Wait then throw NotInCapture.
  virtual bool IsCapturing() const = 0;
  // Throws ResourceExhausted.
  virtual MappedMemory AllocateMapped(size_t bytes) = 0;
  virtual const Logger& logger() const = 0;
};

// `action` is such as "wait".
inline Error NotInCapture(const std::string& action) {
  return Error(ErrorCategory::kPreconditionNotMet,
               "cannot " + action + " while the stream is being captured")
      .WithHint(
          "Run once at these sizes before the capture, with every input on the device. Every node "
          "must run there too; `tenon bench --json` lists the copies.");
}

}  // namespace tenon
