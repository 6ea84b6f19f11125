#pragma once

#include <string>

#include "support/make_error.h"
#include "tests/backends/cpu_run.h"

namespace tenon::testing {

// Empty if the evaluator and the CPU's own kernels both give for the result what the evaluator
// gives for the original.
inline std::string Faults(const PassRun& run, const Sizes& sizes = {},
                          const NamedTensors& feeds = {}) {
  const std::vector<Datum> inputs = SeededInputs(run.original(), sizes, feeds);
  Executor executor(CpuProgram(run.model().Clone(), {}, {.threads = 2}));
  const std::string launches = Launches(executor, inputs);
  return run.Mismatch(sizes, feeds) +
         Mismatches(executor.Run(inputs), Reference()->Run(run.original().graph(), inputs)) +
         (launches.find('@') == std::string::npos ? "" : launches);
}

}  // namespace tenon::testing
