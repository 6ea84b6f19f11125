// Chooses between a node's generated kernel and the libraries' candidates.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/device/kernel_cache.h"

namespace tenon::cuda {

// A contest is held once for each node and bucket of sizes, and its winner is remembered on disk.
// Thread-safe.
class Chooser {
 public:
  // `device` outlives it.
  Chooser(std::shared_ptr<const Context> context, GpuDevice& device, bool allows_tf32);

  // As GpuDevice::LibraryKernel. If a contest is due, it is left to the kernel's `tune`.
  std::optional<Kernel> Choose(const KernelRequest& request, const GpuDevice::Generator& generated);

 private:
  // Empty unless a winner in the request's bucket can run at its sizes.
  std::optional<Kernel> Recall(const KernelRequest& request, const Offers& offers,
                               const GpuDevice::Generator& generated);
  Kernel Tune(const KernelRequest& request, const GpuDevice::Generator& generated);
  Kernel ForWantOfMemory(const KernelRequest& request, const GpuDevice::Generator& generated,
                         const Error& error) const;

  std::shared_ptr<const Context> context_;
  GpuDevice& device_;
  // Also keeps two contests from spoiling each other's times.
  std::mutex mutex_;
  Libraries libraries_;
  // By bucket: a line for each winner. There are several if one did not suit all the sizes.
  std::map<std::string, std::string> winners_;
  KernelCache disk_;
};

}  // namespace tenon::cuda
