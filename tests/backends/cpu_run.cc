#include "tests/backends/cpu_run.h"

#include <utility>

#include "ops/verifier.h"
#include "pass_manager/pass_manager.h"
#include "support/make_error.h"
#include "support/text.h"
#include "tests/harness/jobs.h"

namespace tenon::testing {
namespace {

const std::vector<PassEntry> kLowering = {{"cpu_integer_product_pass"},
                                          {"conv_elementwise_add_act_fuse_pass"},
                                          {"fc_elementwise_add_act_fuse_pass"},
                                          {"cpu_winograd_pass"},
                                          {"cpu_float16_pass"},
                                          {"cpu_layout_pass"},
                                          {"runtime_context_cache_pass"}};

}  // namespace

std::shared_ptr<const Program> CpuProgram(std::unique_ptr<Model> model,
                                          const std::vector<PassEntry>& passes,
                                          const ProgramOptions& options) {
  ManagerFor("cpu").Run(passes, *model);
  auto program =
      std::make_shared<Program>(std::move(model), JobFor("cpu").backends, Reference(), options);
  Verify(program->model());
  return program;
}

std::string Launches(Executor& executor, const std::vector<Datum>& inputs) {
  std::vector<KernelTime> profile;
  executor.Run(inputs, {.profile = &profile});
  std::vector<std::string> launches;
  for (const KernelTime& launch : profile) {
    launches.push_back(launch.backend == "cpu" ? launch.op : launch.op + "@" + launch.backend);
  }
  return Join(launches, " ");
}

std::string Mismatches(const std::vector<Datum>& actual, const std::vector<Datum>& expected,
                       double atol) {
  if (actual.size() != expected.size()) return "the counts of outputs differ";
  for (size_t index = 0; index < expected.size(); ++index) {
    const std::string mismatch = Mismatch(actual[index], expected[index], atol);
    if (!mismatch.empty()) return Format("output {}: {}", index, mismatch);
  }
  return "";
}

std::string CpuMismatch(std::string_view text, const CpuCase& setup) {
  const std::unique_ptr<Model> model = ParseWithWeights(text, setup.weights, setup.opset);
  const std::vector<Datum> inputs = SeededInputs(*model, {}, setup.feeds);
  const std::vector<Datum> expected = Reference()->Run(model->graph(), inputs);
  const std::pair<const char*, std::vector<PassEntry>> lists[] = {{"no passes", {}},
                                                                  {"lowered", kLowering}};
  for (const auto& [name, passes] : lists) {
    Executor executor(CpuProgram(model->Clone(), passes, {.threads = setup.threads}));
    const std::string launches = Launches(executor, inputs);
    std::string fault = Mismatches(executor.Run(inputs), expected);
    if (!setup.may_fall_back && launches.find('@') != launches.npos) fault += " fell back";
    if (!fault.empty()) return Format("{} ({}): {}\nin {}", name, launches, fault, text);
  }
  return "";
}

}  // namespace tenon::testing
