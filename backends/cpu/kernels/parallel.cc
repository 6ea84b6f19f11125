#include "backends/cpu/kernels/parallel.h"

#include <omp.h>

#include <exception>
#include <utility>

namespace tenon::cpu {
namespace {

// OpenMP's own number will not do: the caller may itself be in a parallel region.
thread_local int part_number = 0;

}  // namespace

void ParallelFor(int threads, int64_t count, int64_t cost,
                 llvm::function_ref<void(int64_t, int64_t)> body) {
  constexpr double kLeastSharedCost = 32768;
  if (threads == 1 || count == 1 || static_cast<double>(count) * cost < kLeastSharedCost) {
    if (count > 0) body(0, count);
    return;
  }
  std::exception_ptr failure;
  int failed_part = threads;
  // The team always has the same size, since OpenMP starts new threads whenever it changes.
#pragma omp parallel num_threads(threads)
  {
    const int parts = omp_get_num_threads(), part = omp_get_thread_num();
    const int64_t first = count * part / parts, end = count * (part + 1) / parts;
    part_number = part;
    try {
      if (first < end) body(first, end);
    } catch (...) {
#pragma omp critical
      if (part < failed_part) {
        failed_part = part;
        failure = std::current_exception();
      }
    }
    part_number = 0;
  }
  if (failure) std::rethrow_exception(failure);
}

int PartNumber() { return part_number; }

}  // namespace tenon::cpu
