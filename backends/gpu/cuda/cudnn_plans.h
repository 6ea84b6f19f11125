// Finds cuDNN's engines for a graph, and builds their plans.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/cuda/candidate.h"
#include "backends/gpu/cuda/cudnn_patterns.h"
#include "backends/gpu/device/kernel_cache.h"

namespace tenon::cuda {

struct CudnnPlan {
  Descriptor descriptor;
  size_t workspace_bytes;
};

// A plan takes about a millisecond, unless its engine compiles a kernel, which takes up to a
// second. At fixed sizes such a plan is kept on disk. At sizes that vary, cuDNN's kernel cache
// gives each new plan the kernel of the first, and that cache is kept on disk.
//
// For one thread at a time. Its functions throw as a Candidate's do.
class CudnnPlans {
 public:
  explicit CudnnPlans(std::shared_ptr<const CudnnLibrary> library);

  // Engines that round operands or sums further than the terms allow, or whose results vary between
  // runs, are left out.
  std::vector<Algorithm> Search(const CudnnPattern& pattern, const Terms& terms);
  // Equal layers share a plan.
  std::shared_ptr<const CudnnPlan> PlanFor(const CudnnPattern& pattern, const Terms& terms,
                                           const Algorithm& algorithm);

 private:
  struct SharedKernels {
    Descriptor cache;
    // Of the text that the disk has.
    size_t stored_bytes = 0;
  };

  // Both are yet to be finalised.
  Descriptor NewGraph(const CudnnPattern::Builder& build, bool is_dynamic) const;
  Descriptor NewPlan(const Descriptor& graph, const Algorithm& algorithm) const;

  Descriptor CompileOnce(const Descriptor& graph, const Algorithm& algorithm,
                         const std::string& key) const;
  Descriptor ShareKernel(const CudnnPattern& pattern, const Descriptor& graph,
                         const Algorithm& algorithm);
  SharedKernels OpenKernels(const CudnnPattern& pattern, const Algorithm& algorithm,
                            const std::string& key) const;

  std::shared_ptr<const CudnnLibrary> library_;
  size_t version_;
  KernelCache disk_;
  // By the pattern's family, and by the graph's signature; each with the algorithm.
  std::map<std::string, SharedKernels> kernels_;
  std::map<std::string, std::shared_ptr<const CudnnPlan>> plans_;
};

}  // namespace tenon::cuda
