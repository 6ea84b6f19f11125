// Runs graphs on the CPU backend, and compares them with the evaluator.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/executor.h"
#include "tests/harness/pass_run.h"

namespace tenon::testing {

// After running `passes` on the model, for the target "cpu".
std::shared_ptr<const Program> CpuProgram(std::unique_ptr<Model> model,
                                          const std::vector<PassEntry>& passes = {},
                                          const ProgramOptions& options = {.threads = 1});

// The launches of one run, as "op@backend", or only "op" for the CPU's.
std::string Launches(Executor& executor, const std::vector<Datum>& inputs);

// Empty if they agree.
std::string Mismatches(const std::vector<Datum>& actual, const std::vector<Datum>& expected,
                       double atol = 1e-4);

struct CpuCase {
  Weights weights = {};
  NamedTensors feeds = {};
  int threads = 1;
  // If not, a launch on the evaluator is a fault.
  bool may_fall_back = false;
  int64_t opset = 21;
};

// Empty if the CPU backend gives the evaluator's results, on two runs in a row: with no passes, and
// with the lowering passes.
std::string CpuMismatch(std::string_view text, const CpuCase& setup = {});

}  // namespace tenon::testing
