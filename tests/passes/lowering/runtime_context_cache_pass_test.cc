#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

bool SetsHint(const char* target) {
  const PassRun run = RunPass("runtime_context_cache_pass", "g (float[2] x) => (y) { y = Relu(x) }",
                              {}, {.target = target});
  CHECK(run.Operators() == "Relu");
  return run.model().hints().Find("cache_runtime_context") != nullptr;
}

TEST_CASE("runtime_context_cache_pass sets its hint only for a target that tenon runs") {
  CHECK(SetsHint("cpu"));
  CHECK_FALSE(SetsHint("onnx"));
}

}  // namespace
}  // namespace tenon::testing
