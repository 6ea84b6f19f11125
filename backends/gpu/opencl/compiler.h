#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/gpu/device/gpu_device.h"
#include "backends/gpu/device/kernel_cache.h"
#include "backends/gpu/opencl/context.h"

namespace tenon::opencl {

// A build costs much the same for one function as for fifty. So nothing is built until some
// function is launched, and then all that are waiting are built together. Functions with one text,
// as in a transformer's layers, are one function. Thread-safe.
class Compiler : public std::enable_shared_from_this<Compiler> {
 public:
  Compiler(std::shared_ptr<const Context> context, Logger logger);

  GpuFunction Compile(const KernelSource& source);

 private:
  struct Function;

  void Launch(Function& function, Stream& stream, const std::array<size_t, 3>& threads,
              std::span<const std::byte* const> addresses, std::span<const int64_t> sizes);
  void BuildPending();
  Owned<cl_program> FromBinary(const std::string& binary) const;
  Owned<cl_program> FromSource(const std::string& source) const;

  std::shared_ptr<const Context> context_;
  Logger logger_;
  std::string options_;
  KernelCache cache_;
  std::mutex mutex_;
  // Both are by symbol. One that is built outlasts its kernels, for later plans.
  std::map<std::string, std::weak_ptr<Function>> pending_;
  std::map<std::string, std::shared_ptr<Function>> built_;
};

}  // namespace tenon::opencl
