// NVRTC, behind the disk cache.
#pragma once

#include <memory>
#include <string>

#include "backends/gpu/cuda/context.h"
#include "backends/gpu/device/kernel_cache.h"

namespace tenon::cuda {

// Thread-safe.
class Compiler {
 public:
  struct Output {
    // For cuModuleLoadData: a cubin, or PTX if the device is newer than NVRTC.
    std::string image;
    // What the assembler says of registers and spills. Empty if the image came from the cache.
    std::string log = {};
  };

  // Loads the newest NVRTC whose code the driver and the device can run. Throws Unavailable.
  explicit Compiler(const Context& context);
  ~Compiler();

  // Throws External, with NVRTC's messages.
  Output Compile(const std::string& name, const std::string& source) const;

 private:
  struct Nvrtc;

  static std::unique_ptr<const Nvrtc> Load(const Context& context);

  std::unique_ptr<const Nvrtc> nvrtc_;
  KernelCache cache_;
};

}  // namespace tenon::cuda
