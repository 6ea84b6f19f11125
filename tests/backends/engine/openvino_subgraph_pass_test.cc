#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

constexpr const char* kPass = "openvino_subgraph_pass";

TEST_CASE("openvino_subgraph_pass: types that OpenVINO would narrow stay with tenon") {
  const PassRun run = RunPass(kPass, R"(g (float[2,4] x, float[4,4] w, int64[2] i) =>
      (double[2,4] y, int64[2] j) {
    a = MatMul(x, w)
    y = Cast<to = 11>(a)
    big = Constant<value = int64 {5000000000}>()
    j = Add(i, big)
  })",
                              {"w"});
  CHECK(run.GoldenDiff("wide") == "");
  CHECK(run.Mismatch() == "");
  CHECK(run.MissedAt("y") == "on_engine");
  CHECK(run.MissDetail("y") == "OpenVINO would compute float64 in a narrower type");
  CHECK(run.MissDetail("j") == "OpenVINO computes integers in 32 bits, and 'big' may not fit");
}

}  // namespace
}  // namespace tenon::testing
