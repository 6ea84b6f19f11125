#pragma once

#include <cstdint>
#include <string>

#include "analysis/job.h"
#include "api/builtins.h"

namespace tenon::testing {

// A silent job with no model, on one thread. It has the target's list, environment and backends.
Job JobFor(const std::string& target, JobSettings settings = {});

// Runs the built-in passes for a target, whose result will be written at `opset`.
PassManager ManagerFor(const std::string& target, int64_t opset = 0);

}  // namespace tenon::testing
