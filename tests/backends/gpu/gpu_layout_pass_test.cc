#include "tests/backends/gpu/gpu_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kConvolutions = R"(g (float[N, 4, 6, 6] x, float[4, 4, 3, 3] w) => (y, z) {
  a = Conv(x, w)  b = Neg(a)  c = Conv(b, w)  y = Flatten(c)  z = Conv(a, w) })";

TEST_CASE("the channels are last until a reader needs them plain") {
  const PassRun run = RunPass("gpu_layout_pass", kConvolutions, {"w"}, {.target = "cpu"});
  CHECK(run.GoldenDiff("convolutions") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.MissedAt("c") == "readers_take_layout");
  CHECK(run.MissDetail("z") == "'z' is an output");
}

TEST_CASE("changing the layout costs no launch") {
  const GpuRun run = RunOnGpu(kConvolutions, {.weights = {"w"}, .passes = {{"gpu_layout_pass"}}});
  CHECK(run.mismatch == "");
  CHECK(run.launches == "Conv Neg Conv Conv");
}

}  // namespace
}  // namespace tenon::testing
