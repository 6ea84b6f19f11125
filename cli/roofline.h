// How long each launch would take at the machine's limits.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/cpu_peaks.h"
#include "runtime/executor.h"

namespace tenon::cli {

struct Work {
  // Those of the plain algorithm, so a kernel that does fewer can beat its roofline.
  double flops = 0;
  double bytes = 0;

  double LeastMs(const CpuPeaks& peaks) const;
  bool IsBoundByMemory(const CpuPeaks& peaks) const;
};

// One for each of `kernels`, which `model` launched on `inputs`. Empty where sizes depend on data.
std::vector<std::optional<Work>> WorkOf(const std::vector<KernelTime>& kernels, const Model& model,
                                        std::span<const Datum> inputs);

}  // namespace tenon::cli
