#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("matmul_scale_pass", text, weights, {.opset = opset});
}

TEST_CASE("two scales become one") {
  const PassRun run = Run(R"(
    g (float[N,3,4] q, float[N,4,3] k) => (float[] y) <float[1] s = {0.5}, float t = {3}> {
      a = Mul(q, s)
      b = Mul(t, k)
      y = MatMul(a, b)
    })");
  CHECK(run.GoldenDiff("both_factors_scaled") == "");
  CHECK(run.Mismatch() == "");
}

TEST_CASE("scales stay if they are extreme, or if a scaled factor is read elsewhere") {
  const PassRun run = Run(R"(
    g (float[3,3] q, float[3,3] k) => (float[] y, float[] z, float[] d)
        <float tiny = {1e-25}, float s = {2}> {
      a = Mul(q, tiny)
      b = Mul(k, tiny)
      y = MatMul(a, b)
      c = Mul(q, s)
      d = Mul(k, s)
      z = MatMul(c, d)
    })");
  CHECK(run.MissedAt("y") == "wide_range");
  CHECK(run.MissedAt("z") == "no_outside_use");
}

}  // namespace
}  // namespace tenon::testing
