#pragma once

#include <cstddef>

namespace tenon {

struct CpuPeaks {
  // Of float32 multiply-adds, each two operations.
  double gflops = 0;
  // Of reading `working_set_bytes` over and over, from whichever cache holds them.
  double gigabytes_per_second = 0;
  size_t working_set_bytes = 0;
};

// The best of several tries, which take about a tenth of a second together. The working set is
// brought within 256 KB and 256 MB.
CpuPeaks MeasureCpuPeaks(int threads, size_t working_set_bytes);

}  // namespace tenon
