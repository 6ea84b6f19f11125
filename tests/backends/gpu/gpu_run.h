// Runs graphs on the OpenCL device, and compares them with the evaluator.
//
// A build costs a third of a second and each kernel a little more, so put many nodes in one graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/backends/cpu_run.h"

namespace tenon::testing {

// After running `passes` on the model, for the target "opencl". All programs share one device.
std::shared_ptr<const Program> GpuProgram(std::unique_ptr<Model> model,
                                          const std::vector<PassEntry>& passes = {});

struct GpuCase {
  Weights weights = {};
  NamedTensors feeds = {};
  Sizes sizes = {};
  std::vector<PassEntry> passes = {};
  // If not, a launch on the host is a fault.
  bool may_fall_back = false;
  int64_t opset = 21;
  double atol = 1e-4;
  double rtol = 1e-4;
};

struct GpuRun {
  // Empty if the device gives the results that the evaluator gives for the graph as it is written.
  std::string mismatch;
  // In order: "op" on the device, "op@backend" elsewhere. A node with two kernels is there twice.
  std::string launches;
  size_t launch_count = 0;
  // The names of the device's kernels, in order.
  std::string kernels;
  // Such as "Upload(x) Download(y)".
  std::string copies;
};

// Runs it twice.
GpuRun RunOnGpu(std::string_view text, const GpuCase& setup = {});

inline std::string GpuMismatch(std::string_view text, const GpuCase& setup = {}) {
  return RunOnGpu(text, setup).mismatch;
}

}  // namespace tenon::testing
