#include "tests/harness/jobs.h"

#include <utility>

#include "api/make_job.h"

namespace tenon::testing {

Job JobFor(const std::string& target, JobSettings settings) {
  Config config;
  config.settings() = std::move(settings);
  config.SetThreads(1);
  config.logger().SetLevel(LogLevel::kOff);
  return MakeJob(config, target);
}

PassManager ManagerFor(const std::string& target, int64_t opset) {
  JobSettings settings;
  settings.opset = opset;
  return {Builtins()->passes(), JobFor(target, settings).environment};
}

}  // namespace tenon::testing
