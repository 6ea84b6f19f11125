#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "migraphx_subgraph_pass";

TEST_CASE("migraphx_subgraph_pass: what the profile lacks stays with tenon") {
  const PassRun run = RunPass(kPass, R"(g (float[3,2,2] x, float[2,2] w) => (float[3] y) {
    a = MatMul(x, w)
    y = Det(a)
  })",
                              {"w"}, {.opset = 17});
  CHECK(run.GoldenDiff("profile") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.MissedAt("y") == "on_engine");
}

}  // namespace
}  // namespace tenon::testing
