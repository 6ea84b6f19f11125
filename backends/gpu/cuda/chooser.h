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

// The fastest wins, of those that give the generated kernel's results on made-up operands. The
// choice is remembered on disk. Thread-safe.
class Chooser {
 public:
  // `device` outlives it.
  Chooser(std::shared_ptr<const Context> context, GpuDevice& device);

  // As GpuDevice::LibraryKernel.
  std::optional<Kernel> Choose(const KernelRequest& request, const GpuDevice::Generator& generated);

 private:
  std::string Compete(const KernelRequest& request, const GpuDevice::Generator& generated,
                      const Offers& offers, const std::string& key);
  void Remember(const std::string& key, const std::string& choice);

  std::shared_ptr<const Context> context_;
  GpuDevice& device_;
  // Also keeps two trials from spoiling each other's times.
  std::mutex mutex_;
  Libraries libraries_;
  // The winner's name, by a description of the request and its candidates.
  std::map<std::string, std::string> choices_;
  KernelCache disk_;
};

}  // namespace tenon::cuda
