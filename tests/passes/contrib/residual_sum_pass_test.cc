#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

TEST_CASE("only a residual Add before a layer normalisation becomes a Sum") {
  const PassRun run = RunPass("residual_sum_pass", R"(
    g (float[N,3,4] x, float[3,4] skip, float[4] bias, float[4] scale) => (y) {
      sum = Add(x, skip)
      first = LayerNormalization(sum, scale)
      shifted = Add(first, bias)
      second = LayerNormalization(shifted, scale)
      y = Add(second, sum)
    })",
                              {"bias", "scale"});
  CHECK(run.GoldenDiff("residual") == "");
  CHECK(run.Mismatch() == "");
}

}  // namespace
}  // namespace tenon::testing
