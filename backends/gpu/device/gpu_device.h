// The thin layer that differs between makers of GPUs.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "backends/gpu/device/kernel_source.h"
#include "runtime/backend.h"
#include "support/logger.h"

namespace tenon {

struct GpuOptions {
  int device = 0;
  // Where to write the kernels' sources; empty for nowhere.
  std::string debug_dir = {};
  Logger logger = {};
  // Whether a maker's library may round float32 operands to TF32.
  bool allows_tf32 = false;
};

// Queues one compiled function on a stream of its device, with an address for each parameter and a
// number for each size.
using GpuFunction = std::function<void(Stream&, std::span<const std::byte* const> addresses,
                                       std::span<const int64_t> sizes)>;

class GpuDevice : public Device {
 public:
  virtual Dialect dialect() const = 0;
  // Kernels are cut into groups enough to give work to them all.
  virtual int multiprocessors() const = 0;

  // Through the disk cache. A device may put the work off until the first launch, so as to compile
  // many functions together.
  virtual GpuFunction Compile(const KernelSource& source) = 0;

  // The node on the maker's library, if that has it and is the better choice. `generated` makes
  // tenon's own kernel for a request, to check a candidate against or to finish its epilogue. The
  // kernel's `tune` may keep a copy of it.
  using Generator = std::function<Kernel(const KernelRequest&)>;
  virtual std::optional<Kernel> LibraryKernel(const KernelRequest& request,
                                              const Generator& generated) = 0;
};

}  // namespace tenon
