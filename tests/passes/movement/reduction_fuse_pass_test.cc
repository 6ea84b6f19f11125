#include "tests/harness/pass_run.h"

namespace tenon::testing {
namespace {

PassRun Run(std::string_view text, const Weights& weights = {}, int64_t opset = 21) {
  return RunPass("reduction_fuse_pass", text, weights, {.opset = opset});
}

TEST_CASE("a sum over the count is a mean") {
  const PassRun run = Run(R"(
    g (float[N,4,5] x) => (float[] y, float[] z, float[] other, float[] shared, float[] w)
        <int64[1] one = {1}, int64[2] both = {1, 2}, float quarter = {0.25}, float n = {20}> {
      a = ReduceSum<keepdims = 0>(x, one)
      y = Mul(quarter, a)
      b = ReduceSum(x, both)
      z = Div(b, n)
      c = ReduceSum(x, one)
      other = Div(c, n)
      shared = ReduceSum(x, both)
      w = Div(shared, n)
    })");
  CHECK(run.GoldenDiff("scaled_sum") == "");
  CHECK(run.MissedAt("w") == "no_outside_use");
  CHECK(run.Mismatch() == "");
}

std::string Softmax(const std::string& max_axis, const std::string& sum_axis) {
  return R"(
    g (float[N,4,4] x) => (float[] y) <int64[1] axis = {)" +
         sum_axis + R"(}> {
      m = ReduceMax<axes = [)" +
         max_axis + R"(]>(x)
      d = Sub(x, m)
      e = Exp(d)
      s = ReduceSum(e, axis)
      y = Div(e, s)
    })";
}

TEST_CASE("Softmax is recognised along one axis") {
  const PassRun run = Run(Softmax("1", "-2"), {}, 13);
  CHECK(run.GoldenDiff("spelled_softmax") == "");
  CHECK(run.Mismatch() == "");
  CHECK(Run(Softmax("1", "2"), {}, 13).MissedAt("y") == "one_axis");
}

TEST_CASE("a maximum may start from minus infinity, but from nothing else") {
  const auto run = [](const std::string& lowest) {
    return Run(R"(
      g (float[N,4] x) => (float[] y) <int64[1] axis = {1}, float lowest = {)" +
               lowest + R"(}> {
        m = ReduceMax(x, axis)
        shift = Max(lowest, m)
        d = Sub(x, shift)
        e = Exp(d)
        s = ReduceSum(e, axis)
        y = Div(e, s)
      })");
  };
  CHECK(run("-inf").Operators() == "Softmax");
  CHECK(run("-inf").Mismatch() == "");
  CHECK(run("1000").Unchanged());
}

TEST_CASE("an old Softmax cannot work on a middle axis") {
  const PassRun run = Run(R"(
    g (float[N,4,4] x) => (float[] y) {
      m = ReduceMax<axes = [1]>(x)
      d = Sub(x, m)
      e = Exp(d)
      s = ReduceSum<axes = [1]>(e)
      y = Div(e, s)
    })",
                          {}, 11);
  CHECK(run.MissedAt("y") == "target_has_softmax");
}

}  // namespace
}  // namespace tenon::testing
