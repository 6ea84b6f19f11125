#include "tests/backends/gpu/gpu_run.h"

#include <cstdlib>
#include <utility>

#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {

std::shared_ptr<const Program> GpuProgram(std::unique_ptr<Model> model,
                                          const std::vector<PassEntry>& passes) {
  // Filling the cache would take PoCL twice as long.
  setenv("TENON_KERNEL_CACHE", "", /*overwrite=*/0);
  // Never destroyed, since the driver's own exit handlers may run first.
  static const auto* const kBackends = new auto(JobFor("opencl").backends);
  ManagerFor("opencl").Run(passes, *model);
  auto program = std::make_shared<Program>(std::move(model), *kBackends, Reference(),
                                           ProgramOptions{.threads = 1});
  Verify(program->model());
  return program;
}

GpuRun RunOnGpu(std::string_view text, const GpuCase& setup) {
  std::unique_ptr<Model> model = ParseWithWeights(text, setup.weights, setup.opset);
  const std::vector<Datum> inputs = SeededInputs(*model, setup.sizes, setup.feeds);
  const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);
  Executor executor(GpuProgram(std::move(model), setup.passes));
  std::vector<KernelTime> profile;
  std::string fault;
  for (const RunOptions& options : {RunOptions{.profile = &profile}, RunOptions{}}) {
    const std::vector<Datum> actual = executor.Run(inputs, options);
    for (size_t index = 0; index < expected.size() && fault.empty(); ++index) {
      fault = Mismatch(actual[index], expected[index], setup.atol, setup.rtol);
      if (!fault.empty()) fault = Format("output {}: {}", index, fault);
    }
  }

  std::vector<std::string> launches, kernels, copies;
  for (const KernelTime& entry : profile) {
    if (entry.is_copy) {
      copies.push_back(Format("{}({})", entry.op, entry.name));
    } else if (entry.backend == "opencl") {
      launches.push_back(entry.op);
      kernels.push_back(entry.kernel);
    } else {
      launches.push_back(entry.op + "@" + entry.backend);
    }
  }
  if (!setup.may_fall_back && launches.size() > kernels.size()) fault += " fell back";
  GpuRun run{"", Join(launches, " "), launches.size(), Join(kernels, " "), Join(copies, " ")};
  if (!fault.empty()) run.mismatch = Format("({}): {}\nin {}", run.launches, fault, text);
  return run;
}

}  // namespace tenon::testing
