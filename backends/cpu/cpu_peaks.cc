#include "backends/cpu/cpu_peaks.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/kernels/team.h"
#include "backends/cpu/simd/peaks.h"
#include "ir/tensor.h"
#include "support/stopwatch.h"

namespace tenon {
namespace {

// In thousands of millions a second, where each thread does `units` of work.
double BestRate(int threads, int64_t units, llvm::function_ref<void(int)> work) {
  constexpr int kTries = 6;
  double least_ms = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const Stopwatch clock;
    cpu::RunOnTeam(threads, work);
    least_ms = std::min(least_ms, clock.ms());
  }
  return static_cast<double>(units) * threads / least_ms / 1e6;
}

}  // namespace

CpuPeaks MeasureCpuPeaks(int threads, size_t working_set_bytes) {
  constexpr int64_t kOperations = 400'000'000, kLeastBytesRead = 64 << 20;
  const size_t wanted = std::clamp<size_t>(working_set_bytes, 256 << 10, 256 << 20);
  const auto share = static_cast<int64_t>(wanted / sizeof(float) / threads / 64 * 64);
  Tensor values = Tensor::Allocate(DType::kFloat32, {threads, share});
  // Pages that were never written are all one page.
  std::fill_n(values.mutable_data<float>(), values.size(), 1.F);
  const int64_t bytes = share * int64_t{sizeof(float)}, sweeps = kLeastBytesRead / bytes + 1;
  const auto read = [&](int part) {
    for (int64_t sweep = 0; sweep < sweeps; ++sweep)
      cpu::ReadAll(values.data<float>() + part * share, share);
  };
  return {BestRate(threads, kOperations, [](int) { cpu::MultiplyAndAdd(kOperations); }),
          BestRate(threads, sweeps * bytes, read), values.byte_size()};
}

}  // namespace tenon
