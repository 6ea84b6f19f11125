#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("impossible_branch_pass", text, weights, {.opset = opset});
}

std::string AfterSqueeze(const std::string& nodes) {
  return R"(
    g (float[N,4,T] x, float[4,2] w, bool flag) => (float[] y) <int64[1] last = {2}, int64[1] one = {1}> {
      size = Shape<start = 2>(x)
      is_one = Equal(size, one)
      s = If(is_one) <then_branch = a () => (float[] u) { u = Squeeze(x, last) },
                      else_branch = b () => (float[] v) { v = Identity(x) }>
      )" +
         nodes + "}";
}

TEST_CASE("a Gemm takes only the squeezed tensor") {
  const PassRun run = Run(AfterSqueeze("r = Relu(s) y = Gemm(r, w)"));
  CHECK(run.GoldenDiff("only_possible_branch") == "");
  CHECK(run.Mismatch({{"T", 1}}) == "");
}

TEST_CASE("both branches stay if both ranks do") {
  CHECK(Run(AfterSqueeze("y = Relu(s)")).MissedAt("s") == "one_rank_fits");
}

TEST_CASE("a node that may not run rules nothing out") {
  const PassRun run = Run(AfterSqueeze(R"(
      y = If(flag) <then_branch = c () => (float[] p) { p = Gemm(s, w) },
                    else_branch = d () => (float[] q) { q = Relu(s) }>)"));
  CHECK(run.Unchanged());
}

}  // namespace
}  // namespace tenon::testing
