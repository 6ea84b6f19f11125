#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

// The GPU has no Det.
constexpr const char* kScrap = R"(g (float[100, 2, 2] x) => (y) {
  a = Neg(x)  b = Neg(a)  c = Neg(b)  d = Det(c)  y = Neg(d) })";

TEST_CASE("a refused node goes to the host, and takes a scrap with it") {
  const PassRun run = RunPass("gpu_partition_pass", kScrap, {}, {.target = "cpu"});
  CHECK(run.GoldenDiff("scrap") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.MissedAt("d") == "runs_on_gpu");
  CHECK(run.MissDetail("d") == "there is no GPU kernel for Det");
  CHECK(run.MissDetail("y") == "its part would have 1 working node, and the least is 3");
}

TEST_CASE("the runtime honours the placements, and min_nodes moves them") {
  const auto launches = [](int64_t least) {
    const GpuRun run = RunOnGpu(kScrap, {.passes = {{"gpu_partition_pass", {{"min_nodes", least}}}},
                                         .may_fall_back = true});
    return run.mismatch + run.launches;
  };
  CHECK(launches(1) == "Neg Neg Neg Det@reference Neg");
  CHECK(launches(3) == "Neg Neg Neg Det@reference Neg@cpu");
  CHECK(launches(4) == "Neg@cpu Neg@cpu Neg@cpu Det@reference Neg@cpu");
  CHECK_ERROR(launches(-1), "option 'min_nodes' cannot be -1");
}

TEST_CASE("a model that is only written gets no placements") {
  CHECK(RunPass("gpu_partition_pass", kScrap).Unchanged());
}

}  // namespace
}  // namespace tenon::testing
