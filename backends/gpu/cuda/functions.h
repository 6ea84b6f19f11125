// Generated functions: compiled together when one of them is first launched, and shared by symbol.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/context.h"
#include "backends/gpu/device/gpu_device.h"

namespace tenon::cuda {

// Thread-safe, and always held by a shared pointer.
class Functions : public std::enable_shared_from_this<Functions> {
 public:
  // The assembler's reports are written under `debug_dir`, if there is one. Throws Unavailable.
  Functions(std::shared_ptr<const Context> context, std::string debug_dir);

  GpuFunction Add(const KernelSource& source);

 private:
  struct Function;

  CUfunction Loaded(const Function& function);
  void LoadPending();

  std::shared_ptr<const Context> context_;
  std::string debug_dir_;
  Compiler compiler_;
  std::mutex mutex_;
  // Both are by symbol. A module outlasts its kernels, for queued work and for later plans.
  std::map<std::string, std::weak_ptr<Function>> pending_;
  std::map<std::string, std::shared_ptr<Function>> loaded_;
};

}  // namespace tenon::cuda
